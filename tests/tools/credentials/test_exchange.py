"""Calls carry the user's own identity, in a token that the provider made for that one service."""

import asyncio

import pytest
import yaml
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Permission
from django.test import Client

from assistant.accounts.rechecks import check_due
from tests.assistant.configuration.helpers import apply, refused, run
from tests.support.identity import ENTRA, EXCHANGE, ON_BEHALF, pass_time, serving
from tests.tools.credentials.helpers import desk, sent
from tests.tools.credentials.test_admin import save
from tests.tools.sources.helpers import call
from tests.tools.sources.mcp import website
from tests.tools.sources.mcp.helpers import send
from tools.calls.approvals import connect_url_if_needed
from tools.credentials import auth_for, exchange
from tools.credentials.addresses import store_keys
from tools.credentials.shared import check_move
from tools.credentials.token_cache import TokenCache
from tools.errors import SourceError
from tools.models import Credential, Source, User
from tools.sources import mcp

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def provider(settings, monkeypatch):
    monkeypatch.setattr(exchange, "_cache", TokenCache(default_seconds=300))
    with serving(settings) as server:
        yield server


@pytest.fixture
def root():
    browser = Client()
    browser.force_login(User.objects.create_superuser("root"))
    return browser


@pytest.fixture
def source(provider, backend, root):
    source = desk(backend)
    save(root, source, kind="user_sso", name="desk-api", scopes="read write")
    return Source.objects.get()


def bearer_of(provider, header):
    """Whom a token stands for, and for which service, as the provider knows it."""
    known = provider.access_tokens[header.removeprefix("Bearer ")]
    return known["sub"], known["aud"]


def test_each_user_sends_their_own_exchanged_token_which_is_kept(provider, source, backend):
    ada, bob = provider.sign_in(), provider.sign_in(sub="18", preferred_username="bob")

    seen = [bearer_of(provider, sent(backend, user=user)) for user in (ada, bob, ada)]

    assert seen == [("17", "desk-api"), ("18", "desk-api"), ("17", "desk-api")]
    first, _ = provider.requests_for(EXCHANGE)
    assert first["scope"] == "read write"
    assert first["subject_token_type"] == "urn:ietf:params:oauth:token-type:access_token"
    assert first["subject_token"] not in str([(hit.path, str(hit.headers)) for hit in backend.hits])
    backend.respond = lambda hit: (200, hit.headers["Authorization"])
    assert call("find", user=ada).text == "[redacted]"


def test_calls_at_once_share_one_exchange(provider, source):
    ada = provider.sign_in()

    async def many():
        return await asyncio.gather(*(auth_for(source, ada) for _ in range(20)))

    assert len({auth.headers["Authorization"] for auth in async_to_sync(many)()}) == 1


def test_expired_tokens_are_renewed_without_the_user(provider, source, backend):
    provider.lifetime = 0
    ada = provider.sign_in()

    assert sent(backend, user=ada) != sent(backend, user=ada)

    assert len(provider.requests_for("refresh_token")) == 2
    pass_time(days=2)
    check_due()
    assert not User.objects.get(pk=ada.pk).why_paused


def test_a_token_that_is_refused_early_is_replaced(provider, source, backend):
    ada = provider.sign_in()
    sent(backend, user=ada)
    provider.access_tokens.clear()

    def check(hit):
        return (200 if hit.headers["Authorization"][7:] in provider.access_tokens else 401), {}

    backend.respond = check

    assert bearer_of(provider, sent(backend, user=ada)) == ("17", "desk-api")


@pytest.mark.parametrize(
    ("scopes", "asked"),
    [("", "api://desk/.default"), ("Read api://desk/Write", "api://desk/Read api://desk/Write")],
)
def test_entra_is_asked_on_behalf_of_the_user(provider, source, backend, root, scopes, asked):
    provider.metadata |= ENTRA
    save(root, source, kind="user_sso", name="api://desk", scopes=scopes)
    ada = provider.sign_in()

    assert bearer_of(provider, sent(backend, user=ada)) == ("17", "api://desk")
    [form] = provider.requests_for(ON_BEHALF)
    assert (form["requested_token_use"], form["scope"]) == ("on_behalf_of", asked)


def test_entras_refusal_of_a_scope_does_not_end_the_sign_in(provider, source):
    provider.metadata |= ENTRA
    ada = provider.sign_in()
    provider.failure = ({"error": "invalid_grant"}, 400)

    assert "invalid_grant" in call("find", user=ada).text

    provider.failure = None
    assert call("find", user=ada).state == "done"


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (lambda form: {"access_token": form["subject_token"]}, "the sign-on token itself"),
        (lambda form: {"access_token": "a", "token_type": "N_A"}, "other than a bearer token"),
        (
            lambda form: {"error": "invalid_target", "error_description": str(form)},
            "invalid_target",
        ),
        (lambda form: {"error": "unsupported_grant_type"}, "unsupported_grant_type"),
    ],
)
def test_nothing_is_sent_unless_the_exchange_gave_a_new_token(
    provider, source, backend, answer, why
):
    ada, provider.exchange = provider.sign_in(), answer

    result = call("find", user=ada)

    assert result.state == "failed" and why in result.text and backend.hits == []
    assert not any(token in result.text for token in provider.access_tokens)


def test_a_local_user_is_told_why_it_does_not_run(provider, source, backend, root):
    provider.metadata = {}  # It is not even asked.
    result = call("find", user=User.objects.get(username="root"))

    assert "this is a local account" in result.text and backend.hits == []
    assert "with a local account" in root.get("/connections/").text
    assert root.post(f"/connections/{source.pk}/connect/", {"token": "a"}).status_code == 404


@pytest.mark.parametrize("left_out", [set(), {"refresh_token"}])
def test_a_user_whose_sign_in_has_ended_is_led_to_a_new_one(
    provider, source, backend, client, left_out
):
    provider.left_out = left_out
    ada, tool = provider.sign_in(client), source.tools.get()
    ada.tools.add(tool)
    assert "Connected." in client.get("/connections/").text
    assert connect_url_if_needed(tool, ada.pk) == ""
    provider.access_tokens.clear()
    provider.refresh_tokens.clear()

    assert call("find", user=ada).connect_url == "/connections/#desk"

    page = client.get("/connections/").text
    assert "Not connected." in page and "/accounts/sso/start/?next=/connections/" in page
    assert connect_url_if_needed(tool, ada.pk) and backend.hits == []
    assert sent(backend, user=provider.sign_in(client))


def test_an_mcp_server_is_listed_as_an_admin_and_called_as_each_user(provider, root):
    ada, bob = provider.sign_in(), provider.sign_in(sub="18", preferred_username="bob")
    User.objects.filter(pk=bob.pk).update(is_staff=True)
    callers = []

    async def note_caller(request):
        callers.append(bearer_of(provider, request.headers["Authorization"]))

    async def list_and_call(source):
        assert (await mcp.list_tools(source)).tools
        listed_as = set(callers)
        for user, subject in ((ada, "17"), (bob, "18")):
            assert (await send(source, "echo", user=user)).state == "done"
            assert callers[-1] == (subject, "desk-api")
        await mcp.close()
        return listed_as

    with website.serving() as server:
        server.front = note_caller
        source = Source.objects.create(name="desk", kind="mcp", url=server.url)
        save(root, source, kind="user_sso", name="desk-api")
        Source.objects.update(config={"stateless": True})

        assert async_to_sync(list_and_call)(Source.objects.get()) == {("18", "desk-api")}


def test_only_a_superuser_chooses_where_the_tokens_go(
    provider, source, backend, elsewhere, root, client
):
    ada, staff = provider.sign_in(), User.objects.create(username="staff", is_staff=True)
    staff.user_permissions.set(Permission.objects.filter(codename="change_source"))
    client.force_login(staff)
    same = {"kind": "user_sso", "name": "desk-api", "scopes": "read write"}

    for change in ({"url": elsewhere.url}, {"name": "payroll"}, {"scopes": "admin"}):
        assert "Only a superuser" in save(client, source, **same | change).text
    assert "Only a superuser" not in save(client, source, **same, instructions="Ask us").text
    store_keys(Source.objects.get(), {"?key": "sesame"})
    assert sent(backend, user=ada)

    save(root, source, **same, url=elsewhere.url, extras="?key=")
    assert sent(elsewhere, user=ada)
    save(root, source, **same, url=backend.url)
    assert sent(backend, user=ada)


def test_tokens_do_not_follow_a_source_that_is_moved_in_another_way(provider, source, elsewhere):
    ada = provider.sign_in()
    with pytest.raises(SourceError, match="another address"):
        check_move(source, elsewhere.url)

    Source.objects.update(url=elsewhere.url)
    assert call("find", user=ada).state == "failed"
    store_keys(Source.objects.get(), {"?key": "sesame"})
    assert call("find", user=ada).state == "failed" and elsewhere.hits == []


def test_it_is_applied_and_exported(provider, backend, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("assistant.management.commands.apply.embed_pending", lambda: 0)
    credential = {"kind": "user_sso", "name": "desk-api", "scopes": "read"}
    endpoints = [
        {"name": "find", "method": "GET", "path": "/find", "input_schema": {"type": "object"}}
    ]
    entry = {"name": "desk", "kind": "http", "url": backend.url, "endpoints": endpoints}

    for name in ("", "toolcrib"):
        wrong = entry | {"credential": credential | {"name": name}}
        assert "own audience" in refused(sources=[wrong])
    apply(sources=[entry | {"credential": credential}])

    assert bearer_of(provider, sent(backend, user=provider.sign_in())) == ("17", "desk-api")
    [exported], before = yaml.safe_load(run("export"))["sources"], Credential.objects.get().sealed
    assert exported["credential"] == credential
    apply(sources=[exported])
    assert Credential.objects.get().sealed == before
    settings.TOOLCRIB_OIDC_ISSUER = ""
    assert "no single sign-on" in refused(sources=[entry | {"name": "b", "credential": credential}])
