"""What a grant opens, how it is refreshed, and how it ends."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test import Client
from django.utils import timezone
from oauth2_provider.models import AccessToken, RefreshToken

from assistant.accounts.users import add_user
from assistant.models import Token
from tests.assistant.admin.helpers import browser_of
from tests.assistant.oauth.editor import Editor, opens_mcp, register
from tests.support.agent import Agent
from tools.models import Call, User


def test_a_grant_keeps_its_workspace_across_a_refresh_and_opens_only_mcp(site, alice, backend):
    editor = Editor(alice.user)
    first, another = editor.signs_in(), editor.signs_in()
    before = Agent(site, first["access_token"])
    assert not before.calls("find_invoices", client="Acme").failed
    id = before.calls("send_mail", to="kim", body="Hi").pending["id"]
    remembered = Call.objects.get(pk=id).workspace.sources_read

    after = Agent(site, editor.refreshes(first)["access_token"])

    refused = before.posts()
    assert refused.status_code == 401 and "invalid_token" in refused.headers["WWW-Authenticate"]
    assert after.calls("send_mail", to="kim", body="Hi").pending["id"] == id
    assert remembered and Call.objects.get(pk=id).workspace.sources_read == remembered
    assert after.http.post(f"/api/approvals/{id}/", json={"approve": True}).status_code == 401
    alice.approves(id)
    assert "receipt-2" in after.collects(id).text
    assert Agent(site, another["access_token"]).collects(id).failed


def test_revoking_a_grant_beside_the_tokens_withdraws_its_calls(site, alice):
    editor = Editor(alice.user)
    tokens = editor.signs_in()
    agent = Agent(site, tokens["access_token"])
    agent.calls("send_mail", to="kim", body="Hi")
    listed = alice.http.get("/api/tokens/").json()[0]

    browser_of(alice.user).post(f"/accounts/tokens/{listed['id']}/revoke/")

    assert (listed["name"], listed["granted_to"]) == ("Editor", "a program on your computer")
    assert agent.posts().status_code == 401 and Call.objects.get().state == "withdrawn"
    assert editor.refreshes(tokens)["error"] == "invalid_grant"


def test_a_code_works_once_for_its_own_client_and_verifier(editor):
    code = editor.gets_code()

    assert editor.exchanges(code, code_verifier="w" * 43)["error"] == "invalid_grant"
    assert Editor(editor.user).exchanges(code)["error"] == "invalid_grant"
    assert "error" in editor.exchanges(code, redirect_uri="http://localhost:1/back")
    assert editor.exchanges(code, resource="https://other.example")["error"] == "invalid_target"
    assert not Token.objects.exists()
    assert opens_mcp(editor.exchanges(code))
    assert editor.exchanges(code)["error"] == "invalid_grant" and Token.objects.count() == 1


def test_requests_at_once_make_one_grant_and_one_new_pair(transactional_db, editor):
    def at_once(action):
        def run(_):
            try:
                return action()
            finally:
                connection.close()

        with ThreadPoolExecutor(6) as threads:
            return list(threads.map(run, range(6)))

    code = editor.gets_code()

    [tokens] = [answer for answer in at_once(lambda: editor.exchanges(code)) if "scope" in answer]
    refreshed = at_once(lambda: editor.refreshes(tokens))

    assert all(answer == refreshed[0] for answer in refreshed) and opens_mcp(refreshed[0])
    assert Token.objects.count() == AccessToken.objects.filter(scope="tools").count() == 1


def test_tokens_rotate_and_only_their_hashes_are_stored(editor):
    first = editor.signs_in()
    AccessToken.objects.update(expires=timezone.now())
    assert not opens_mcp(first)

    second = editor.refreshes(first)

    secrets = {pair[kind] for pair in (first, second) for kind in ("access_token", "refresh_token")}
    stored = str([list(model.objects.values()) for model in (AccessToken, RefreshToken, Token)])
    assert len(secrets) == 4 and not any(secret in stored for secret in secrets)
    assert opens_mcp(second) and not opens_mcp({"access_token": second["refresh_token"]})
    assert Editor(editor.user).refreshes(second)["error"] == "invalid_grant" and opens_mcp(second)


def test_a_refresh_that_others_overtook_gets_the_newest_pair(editor):
    pairs = [editor.signs_in()]
    for _ in range(3):
        pairs.append(editor.refreshes(pairs[-1]))

    assert [editor.refreshes(late) for late in pairs[:3]] == [pairs[3]] * 3

    assert len({pair["refresh_token"] for pair in pairs}) == 4
    assert opens_mcp(pairs[3]) and opens_mcp(editor.refreshes(pairs[3]))


@pytest.mark.parametrize("refreshed_since", [False, True])
def test_a_lost_answer_can_be_asked_for_again_but_a_later_replay_ends_the_grant(
    editor, refreshed_since
):
    first = editor.signs_in()
    latest = editor.refreshes(first)
    assert editor.refreshes(first) == latest and opens_mcp(latest)
    RefreshToken.objects.update(revoked=F("revoked") - timedelta(seconds=61))
    if refreshed_since:
        latest = editor.refreshes(latest)

    assert editor.refreshes(first)["error"] == "invalid_grant"

    assert not opens_mcp(latest) and not Token.objects.exists()


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_ends_its_own_grant_and_no_other(editor, kind):
    tokens, kept = editor.signs_in(), editor.signs_in()

    Editor(editor.user).posts("/oauth/revoke/", token=kept[kind])
    answer = editor.posts("/oauth/revoke/", token=tokens[kind])

    assert answer.status_code == 200 and not opens_mcp(tokens)
    assert opens_mcp(kept) and Token.objects.count() == 1


@pytest.mark.parametrize(
    "end",
    [
        lambda: Token.objects.update(expires=timezone.now()),
        lambda: User.objects.update(is_active=False),
    ],
)
def test_a_grant_stops_when_a_token_would(editor, end):
    tokens = editor.signs_in()

    end()

    assert not opens_mcp(tokens) and editor.refreshes(tokens)["error"] == "invalid_grant"


def test_an_admin_sees_a_grant_as_a_token_and_can_delete_its_user(editor):
    tokens = editor.refreshes(editor.signs_in())
    admin = browser_of(add_user(name="root", admin=True))

    page = admin.get(f"/admin/assistant/token/{Token.objects.get().pk}/change/")
    admin.post(f"/admin/tools/user/{editor.user.pk}/delete/", {"post": "yes"})

    assert "your computer" in page.text and "oauth2_provider" not in admin.get("/admin/").text
    assert not opens_mcp(tokens) and not RefreshToken.objects.exists()


def test_a_paused_grant_opens_nothing_and_resumes_without_a_new_consent(editor):
    tokens = editor.signs_in()
    User.objects.update(access_until=timezone.now())

    assert not opens_mcp(tokens) and not opens_mcp(tokens := editor.refreshes(tokens))

    User.objects.update(access_until=None)
    assert opens_mcp(tokens)


def test_a_client_with_a_secret_must_give_it(editor):
    made = register(token_endpoint_auth_method="client_secret_post").json()
    private = Editor(editor.user, made["client_id"])
    code = private.gets_code()

    assert private.exchanges(code)["error"] == "invalid_client"
    assert private.exchanges(code, client_secret="wrong")["error"] == "invalid_client"
    assert opens_mcp(private.exchanges(code, client_secret=made["client_secret"]))


def test_there_is_no_other_way_to_a_token(editor):
    device = "urn:ietf:params:oauth:grant-type:device_code"

    for grant_type in ("client_credentials", "password", "openid", device, ""):
        answer = editor.posts("/oauth/token/", grant_type=grant_type)
        assert answer.json()["error"] == "unsupported_grant_type"
    assert not opens_mcp({"access_token": register().json()["registration_access_token"]})


def test_malformed_requests_are_refused_without_a_crash(editor):
    for path in ("/oauth/token/", "/oauth/revoke/"):
        answers = [
            editor.posts(path, grant_type="refresh_token"),
            editor.posts(path, grant_type="authorization_code", code="a\0b"),
            editor.posts(f"{path}?x=%zz", grant_type="refresh_token", refresh_token="x"),
            editor.posts(f"{path}?x=1", grant_type="refresh_token", refresh_token="x", token="x"),
            Client().post(path, {"grant_type": "refresh_token"}, "application/json"),
            Client(headers={"Authorization": "Basic ADph"}).post(
                path, {"grant_type": "refresh_token", "refresh_token": "x", "token": "x"}
            ),
        ]
        assert {answer.status_code for answer in answers} <= {400, 401}
