"""Against the MCP SDK's own servers: its HTTP+SSE transport, and its OAuth authorization server."""

import secrets
import time
from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from mcp.server import MCPServer
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from tests.tools.sources.mcp.helpers import at
from tests.tools.sources.mcp.test_sign_in import Person
from tests.tools.sources.mcp.website import serving
from tools.models import Credential, Source, Tool
from tools.sources import mcp


class SseSite:
    def __init__(self, origin):
        self.url, self.ran, self.keys, self.answers = f"{origin}/sse", [], set(), {}
        server = MCPServer("depot")

        @server.tool()
        def count(word: str, times: int = 1) -> str:
            self.ran.append(word)
            return word * times

        @server.tool()
        async def pay(link: str, then: str, context: Context) -> str:
            answer = await context.elicit_url("Confirm it.", link, "e1")
            if then == "fail":
                raise ValueError("Not confirmed")
            return answer.action

        self._app = server.sse_app()

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.keys.add(dict(scope["headers"]).get(b"x-key"))
        app = self.answers.pop((scope.get("method"), scope.get("path")), self._app)
        await app(scope, receive, send)


@pytest.fixture
def depot():
    with serving(SseSite) as site:
        yield site


def test_a_server_of_the_older_transport_is_listed_and_called_with_its_key(depot, call):
    source = at(depot.url, {"X-Key": "open-sesame"})

    assert [tool.name for tool in async_to_sync(mcp.list_tools)(source).tools] == ["count", "pay"]
    assert call(source, "count", {"word": "crate"})[:2] == ("done", "crate")
    assert depot.keys == {b"open-sesame"}


@pytest.mark.parametrize(("status", "state", "runs"), [(404, "done", 2), (502, "unknown", 1)])
def test_over_sse_a_write_is_sent_again_only_if_it_was_turned_away(
    depot, call, status, state, runs
):
    source = at(depot.url)
    call(source, "count", {"word": "first"})
    depot.answers["POST", "/messages/"] = Response(status_code=status)

    assert call(source, "count", {"word": "second"}).state == state
    assert len(depot.ran) == runs


def test_over_sse_an_answer_past_the_limit_is_not_read(depot, call, settings):
    settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES = 5000
    source = at(depot.url)

    assert "more than 5,000 bytes" in call(source, "count", {"word": "x", "times": 6000}).text
    assert call(source, "count", {"word": "x"}).state == "done"


def test_over_sse_nothing_is_posted_to_another_origin(depot, call, backend):
    event = f"event: endpoint\ndata: {backend.url}/messages\n\n"
    depot.answers["GET", "/sse"] = Response(event, media_type="text/event-stream")

    assert call(at(depot.url), "count").text.startswith("Not run.")
    assert backend.hits == []


@pytest.mark.parametrize(("then", "state"), [("answer", "done"), ("fail", "failed")])
def test_a_link_that_is_asked_for_midway_is_shown_and_not_opened(depot, call, backend, then, state):
    source, link = at(depot.url), backend.url.replace("://", "://bank.example@") + "/pay/7"

    outcome = call(source, "pay", {"link": link, "then": then})

    assert (outcome.state, outcome.connect_url) == (state, link) and backend.hits == []
    assert "Confirm it." in outcome.note and "link to 127.0.0.1," in outcome.note
    assert then == "fail" or outcome.text == "cancel"
    assert call(source, "count", {"word": "next"}).connect_url == ""


@pytest.mark.parametrize(("link", "shared"), [("javascript:0", False), ("https://a.test/", True)])
def test_no_link_is_shown_unless_it_is_plain_and_for_this_user(depot, call, link, shared):
    outcome = call(at(depot.url, stateless=shared), "pay", {"link": link, "then": "answer"})

    assert outcome.connect_url == "" and link not in outcome.text + outcome.note


class Accounts:
    """The storage behind the SDK's authorization server, which does all the checking."""

    def __init__(self):
        self.person, self.clients, self.codes, self.access, self.refresh = "", {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        own = {"code": code, "client_id": client.client_id, "subject": self.person, "scopes": []}
        self.codes[code] = provider.AuthorizationCode(
            **params.model_dump() | own, expires_at=time.time() + 60
        )
        return provider.construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state
        )

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant):
        about = grant.model_dump(include={"client_id", "scopes", "subject", "resource"})
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = provider.AccessToken(token=access, **about)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **about)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_refresh_token(self, client, grant, scopes):
        return await self.exchange_authorization_code(client, self.refresh.pop(grant.token))

    async def revoke_token(self, token):
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)


@pytest.fixture
def guarded():
    site = SimpleNamespace(accounts=Accounts())

    def make(origin):
        site.url = f"{origin}/mcp"
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=site.url,
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("mail", auth_server_provider=site.accounts, auth=auth)
        server.add_tool(lambda: get_access_token().subject, "whoami")
        return server.streamable_http_app()

    with serving(make):
        yield site


def test_users_sign_in_are_refreshed_and_disconnect(transactional_db, guarded, call):
    mail = Source.objects.create(name="mail", kind="mcp", url=guarded.url)
    Credential.objects.create(source=mail, kind="user_oauth")
    Tool.objects.create(source=mail, name="whoami", name_at_source="whoami")
    alice, bob = (Person(name, mail, guarded.accounts) for name in ("alice", "bob"))
    assert call(mail, "whoami", user=alice.user).connect_url

    alice.signs_in()
    bob.signs_in()
    assert call(mail, "whoami", user=bob.user).text == "bob"
    guarded.accounts.access.clear()
    assert call(mail, "whoami", user=alice.user).text == "alice"

    alice.presses("disconnect")
    assert [token.subject for token in guarded.accounts.refresh.values()] == ["bob"]
    assert call(mail, "whoami", user=alice.user).connect_url
