import asyncio
import base64
import json
from io import StringIO
from urllib.parse import quote

import pytest
from asgiref.sync import async_to_sync
from django.core.management import CommandError, call_command

from assistant.operations.preparation import prepare_keys
from tests.tools.credentials.helpers import SECRET, desk, enter, form_for, sent
from tests.tools.sources.helpers import call
from tools.credentials import auth_for
from tools.credentials.personal import pasted_token, save_token
from tools.credentials.shared import attach_extras
from tools.errors import SourceError
from tools.models import Credential, Source, Tool, User
from tools.registry.cache import catalogue, current_version

pytestmark = pytest.mark.django_db
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()


@pytest.fixture
def source(backend):
    return desk(backend)


@pytest.mark.parametrize(
    ("fields", "header", "value"),
    [
        ({"kind": "bearer", "secret": SECRET}, "Authorization", f"Bearer {SECRET}"),
        ({"kind": "bearer", "secret": f"Bearer {SECRET}"}, "Authorization", f"Bearer {SECRET}"),
        ({"kind": "header", "name": "X-Key", "secret": SECRET}, "X-Key", SECRET),
        ({"kind": "basic", "name": "me", "secret": SECRET}, "Authorization", f"Basic {BASIC}"),
        ({"extras": f"X-Team: a\r\n\r\nX-Key={SECRET}\r\n"}, "X-Key", SECRET),
    ],
)
def test_a_credential_reaches_the_service_and_nobody_else(source, backend, fields, header, value):
    enter(source, **fields)
    assert sent(backend, header) == value

    backend.status = 400
    backend.body = f"{value} {json.dumps(SECRET).replace('/', chr(92) + '/')} {quote(SECRET, '')}"
    echoed = call("find").text

    assert echoed.count("[redacted]") == 3
    assert "sesame" not in f"{echoed}{list(Credential.objects.values())}" and BASIC not in echoed


def test_editing_the_address_does_not_take_the_credential_along(source, backend, elsewhere):
    enter(source, kind="bearer", secret=SECRET)

    Source.objects.update(url=elsewhere.url)
    assert "entered for another address" in call("find").text
    assert elsewhere.hits == []

    Source.objects.update(url=f"{backend.url}/v2")
    assert sent(backend) == f"Bearer {SECRET}"


def test_a_credential_follows_no_redirect(source, backend, elsewhere):
    enter(source, kind="header", name="X-Key", secret=SECRET)
    backend.status, backend.headers = 307, {"Location": elsewhere.url}

    assert call("find").state == "failed"
    assert elsewhere.hits == []


def test_an_edit_keeps_what_it_does_not_name(source, backend):
    enter(source, kind="bearer", secret=SECRET, extras="X-A=1\nX-B=2\nX-C=3")

    enter(source, kind="bearer", extras="X-B=\nX-C=4")

    assert sent(backend) == f"Bearer {SECRET}"
    assert [backend.hits[-1].headers[name] for name in ("X-A", "X-B", "X-C")] == ["1", None, "4"]


def test_a_new_address_or_kind_asks_for_the_secrets_again(source, elsewhere):
    client = {"kind": "client", "name": "app", "oauth_url": "https://id.example/token"}
    enter(source, **client, secret=SECRET, extras="X-Key=more")

    assert set(form_for(source, kind="bearer", oauth_url=client["oauth_url"]).errors) == {"secret"}
    assert "secret" in form_for(source, **client | {"oauth_url": elsewhere.url}).errors
    source.url = elsewhere.url
    assert set(form_for(source, **client).errors) == {"secret", "extras"}


@pytest.mark.parametrize(
    ("fields", "wrong"),
    [
        ({"kind": "bearer", "secret": "sesame\nX: y"}, "secret"),
        ({"kind": "none", "secret": SECRET}, "secret"),
        ({"kind": "header", "name": "X Key", "secret": SECRET}, "name"),
        ({"kind": "client", "name": "app", "secret": SECRET, "oauth_url": "id"}, "oauth_url"),
        ({"kind": "user_oauth"}, "kind"),
        ({"extras": "sesame"}, "extras"),
    ],
)
def test_a_mistake_is_shown_at_its_field_without_the_secret(source, fields, wrong):
    form = form_for(source, **fields)

    assert list(form.errors) == [wrong]
    assert "sesame" not in str(form)


def test_workers_see_an_edit_and_otherwise_ask_the_database_nothing(source, monkeypatch):
    def headers():
        cached = catalogue(current_version()).tools["find"].source
        return async_to_sync(auth_for)(cached, None).headers

    monkeypatch.delattr("tools.db.run")  # The only way from async code to the database.
    assert headers() == {}
    enter(source, kind="bearer", secret=SECRET)
    assert headers() == {"Authorization": f"Bearer {SECRET}"}
    Credential.objects.all().delete()
    assert headers() == {}


@pytest.fixture
def issuer(source, elsewhere):
    elsewhere.body = {"access_token": "first-token", "expires_in": "3600"}
    fields = {"name": "app", "secret": SECRET, "oauth_url": elsewhere.url, "scopes": "a b"}
    enter(source, kind="client", **fields)
    return elsewhere


def test_a_client_asks_for_one_token_and_for_another_after_a_401(source, backend, issuer):
    async def at_once():
        await asyncio.gather(*(auth_for(source, None) for _ in range(5)))

    asyncio.run(at_once())
    assert sent(backend) == "Bearer first-token"
    assert [hit.body for hit in issuer.hits] == [b"grant_type=client_credentials&scope=a+b"]

    issuer.body, backend.status = {"access_token": "second-token"}, 401
    call("find")
    assert backend.hits[-1].headers["Authorization"] == "Bearer second-token"


def test_an_expired_client_token_is_not_sent(backend, issuer):
    issuer.body = {"access_token": "first-token", "expires_in": 0}
    sent(backend)
    issuer.body = {"access_token": "second-token"}

    assert sent(backend) == "Bearer second-token"


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "HTTP 401, invalid_client"), (307, "HTTP 307"), (200, "without an"), (None, "reached")],
)
def test_a_failing_token_endpoint_is_named_but_not_quoted(backend, issuer, status, cause):
    issuer.status, issuer.headers = status, {"Location": backend.url}
    issuer.body = {"error": "invalid_client", "error_description": SECRET}

    result = call("find")

    assert cause in result.text and SECRET not in result.text
    assert backend.hits == []


def test_after_a_rotation_the_new_key_alone_opens_everything(backend, settings, tmp_path):
    settings.ENCRYPTION_KEY_FILE = keys = tmp_path / "keys"
    keys.write_text("old" * 11)
    enter(desk(backend), kind="bearer", secret=SECRET)
    user = User.objects.create(username="alice")
    mail = enter(Source.objects.create(name="mail", url=backend.url), kind="user_token")
    save_token(credential=mail, user=user, token="hers")

    call_command("rotate_keys", stdout=StringIO())
    new, old = keys.read_text().split()
    keys.write_text(new)

    assert old == "old" * 11 and keys.stat().st_mode & 0o077 == 0
    assert sent(backend) == f"Bearer {SECRET}"
    assert pasted_token(mail, user).value == "hers"


def test_a_lost_key_file_is_named_and_never_replaced_unasked(
    source, backend, settings, tmp_path, caplog
):
    enter(source, kind="bearer", secret=SECRET)
    settings.ENCRYPTION_KEY_FILE = keys = tmp_path / "keys"

    prepare_keys()

    assert not keys.exists() and "key for stored credentials is missing" in caplog.text
    assert call("find").state == "failed" and "rotate_keys" in call("find").text
    with pytest.raises(CommandError, match="no key there opens: 2"):
        call_command("rotate_keys", stdout=StringIO())
    source.save()  # Its address is entered again too.
    enter(source, kind="bearer", secret="entered-anew")
    assert sent(backend) == "Bearer entered-anew"


def test_a_machine_with_a_key_of_its_own_stores_nothing(source, settings):
    prepare_keys()
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["own" * 11]

    with pytest.raises(SourceError, match="key for stored credentials is missing"):
        attach_extras(source, {"X-Key": SECRET})


def test_only_a_real_change_of_credential_voids_approvals(backend, settings, tmp_path):
    def fingerprint():
        return Tool.objects.get(name="find").fingerprint

    settings.ENCRYPTION_KEY_FILE = tmp_path / "keys"
    prepare_keys()
    source = desk(backend)
    without = fingerprint()
    enter(source, kind="bearer", secret="sandbox")
    sandbox = fingerprint()

    call_command("rotate_keys", stdout=StringIO())
    enter(Source.objects.get(), kind="bearer", secret="sandbox")
    assert fingerprint() == sandbox != without

    enter(Source.objects.get(), kind="bearer", secret="production")
    assert fingerprint() != sandbox


def test_a_missing_key_is_named_and_loses_nothing(backend, settings):
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["old" * 11]
    call_command("rotate_keys", stdout=StringIO())
    enter(desk(backend), kind="bearer", secret=SECRET)
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11]

    assert "can't be decrypted" in call("find").text
    with pytest.raises(CommandError, match="no key there opens: 2"):
        call_command("rotate_keys", stdout=StringIO())

    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11, "old" * 11]
    call_command("rotate_keys", stdout=StringIO())
    settings.TOOLCRIB_ENCRYPTION_KEYS = ["new" * 11]
    assert sent(backend) == f"Bearer {SECRET}"


def test_settings_stay_readable_and_a_key_in_the_address_does_not(source, backend):
    Source.objects.update(url=f"{backend.url}/?api_key=hunter2&lang=english")
    backend.body = "?api_key=hunter2&lang=english"
    assert call("find").text == "?api_key=[redacted]&lang=english"

    extras = {"Use-Auth": "true", "Site": "acme-platform-engineering.example", "Id": "a1" * 10}
    attach_extras(Source.objects.get(), extras).save()
    backend.body = " ".join([*extras.values(), "hunter2"])
    assert call("find").text == "true acme-platform-engineering.example [redacted] [redacted]"
