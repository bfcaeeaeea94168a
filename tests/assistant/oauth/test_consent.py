"""From a client's first refusal to the person's answer."""

import re

import httpx
import pytest
from django.test import Client
from oauth2_provider.models import Grant

from assistant.models import Token
from tests.assistant.oauth.editor import BACK, Editor, opens_mcp, query_of, register
from tools.models import Assistant


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/mcp?list=all"])
def test_a_refusal_leads_to_the_sign_in_for_the_address_as_typed(site, settings, path):
    with httpx.Client(base_url=site, trust_env=False) as http:
        refusal = http.post(path, json={})
        address = re.search(r'resource_metadata="(.*?)"', refusal.headers["WWW-Authenticate"])[1]
        resource = http.get(address).json()
        server = http.get("/.well-known/oauth-authorization-server").json()

    assert (refusal.status_code, resource["resource"]) == (401, site + path)
    assert resource["authorization_servers"] == [server["issuer"]] == [settings.TOOLCRIB_URL]
    assert server["registration_endpoint"] == f"{settings.TOOLCRIB_URL}/oauth/register/"
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert server["response_types_supported"] == ["code"]
    assert server["client_id_metadata_document_supported"]
    assert "none" in server["token_endpoint_auth_methods_supported"]


def test_behind_https_the_resource_is_the_public_address_whatever_the_proxy_says(client, settings):
    settings.TOOLCRIB_URL = "https://chat.example.org"

    document = client.get("/.well-known/oauth-protected-resource", secure=True).json()

    assert document["resource"] == "https://chat.example.org/mcp"


def test_the_page_names_the_client_as_text_and_where_access_goes(editor):
    back = "https://app.example/back"
    made = register(client_name="<b>Ed</b>\u202e\n it\0or", redirect_uris=[back]).json()

    page = editor.browser.get(editor.address(client_id=made["client_id"], redirect_uri=back))

    assert "&lt;b&gt;Ed&lt;/b&gt; itor" in page.text and "nobody has checked" in page.text
    assert "sent to <b>app.example</b>" in page.text
    assert page["X-Frame-Options"] == "DENY" and "no-store" in page["Cache-Control"]


def test_a_no_goes_back_to_the_client_and_gives_nothing(editor, settings):
    answer = editor.browser.post(editor.address(), {"deny": "1"})

    assert answer["Location"].startswith(f"{BACK}?")
    expected = {"error": "access_denied", "state": "s&1", "iss": settings.TOOLCRIB_URL}
    assert query_of(answer) == expected and not Grant.objects.exists()


def test_only_a_signed_in_persons_own_click_gives_a_code(editor):
    editor.signs_in()
    other_site = Client(enforce_csrf_checks=True)
    other_site.force_login(editor.user)

    for hint in ({"approval_prompt": "auto"}, {"prompt": "none"}, {"allow": "1"}):
        assert editor.browser.get(editor.address(**hint)).status_code == 200
        assert Client().get(editor.address(**hint))["Location"].startswith("/accounts/login/")
    assert other_site.post(editor.address(), {"allow": "1"}).status_code == 403
    assert not Grant.objects.exists()


def test_a_faulty_request_is_explained_and_never_redirected(editor):
    faults = [
        {"client_id": "unknown"},
        {"client_id": "a\0b"},
        {"redirect_uri": "https://elsewhere.example/back"},
        {"redirect_uri": "http://localhost:5551/other"},
        {"redirect_uri": "http://localhost:elsewhere.example/back"},
        {"redirect_uri": "http://[/back"},
        {"response_type": "token"},
        {"response_type": None},
        {"code_challenge": None},
        {"code_challenge": "x" * 200},
        {"code_challenge_method": "plain"},
        {"code_challenge_method": None},
        {"resource": "https://elsewhere.example/mcp"},
        {"resource": "http://localhost:1/mcp"},
    ]

    for fault in faults:
        address = editor.address(**fault)
        answers = editor.browser.get(address), editor.browser.post(address, {"allow": "1"})
        assert [answer.status_code for answer in answers] == [400, 400], fault
    assert not Grant.objects.exists()


def test_what_real_clients_vary_is_accepted(editor, settings):
    variations = [
        {"redirect_uri": "http://localhost:40123/back"},
        {"resource": None, "state": None},
        {"resource": settings.TOOLCRIB_URL.replace("127.0.0.1", "localhost") + "/mcp?list=all"},
        {"scope": "openid offline_access", "prompt": "consent", "nonce": "n" * 300},
    ]

    for varied in variations:
        code = editor.gets_code(**varied)
        tokens = editor.exchanges(code, redirect_uri=varied.get("redirect_uri", BACK))
        assert opens_mcp(tokens) and tokens["scope"] == "tools", varied
    assert editor.refreshes(tokens, scope="openid offline_access")["scope"] == "tools"


def test_a_desktop_app_is_returned_to_by_its_scheme(editor):
    back = "cursor://anysphere.cursor-mcp/oauth/callback"
    app = Editor(editor.user, register(redirect_uris=[back]).json()["client_id"])

    assert opens_mcp(app.exchanges(app.gets_code(redirect_uri=back), redirect_uri=back))
    assert Token.objects.get().granted_to == "the app that opens cursor: links"


def test_the_person_chooses_the_assistant_and_the_client_cannot_change_it(editor):
    Assistant.objects.create(name="mailer", everyone=True)
    Assistant.objects.create(name="theirs")
    wider = '{"assistant_id": null}'

    refused = editor.browser.post(editor.address(), {"allow": "1", "assistant": "theirs"})
    editor.refreshes(editor.exchanges(editor.gets_code("mailer", claims=wider), claims=wider))

    assert "no such assistant" in refused.text
    assert Token.objects.get().assistant == "mailer"
