"""Who may use /mcp, and what its token and its address open."""

import html
import json
import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest
from django.contrib.auth.models import Group
from django.test import Client
from django.utils import timezone

from assistant.accounts.users import add_user
from assistant.gateway import endpoint
from assistant.models import Token
from tests.assistant.admin.helpers import browser_of
from tests.support import desk
from tests.support.agent import Agent, tools_token
from tests.support.desk import fillers
from tools.calls import log
from tools.models import Assistant, User


def test_a_tools_token_opens_nothing_else(agent, alice, backend):
    User.objects.update(is_superuser=True, is_staff=True)
    id = agent.calls("send_mail", to="kim", body="Hi").pending["id"]

    refused = [
        agent.http.post(f"/api/approvals/{id}/", json={"approve": True}),
        agent.http.post("/api/tokens/", json={"name": "wider"}),
        *map(agent.http.get, ["/api/me/", "/api/conversations/", "/api/approvals/", "/metrics"]),
    ]

    assert [response.status_code for response in refused] == [401] * 5 + [403]
    assert all(agent.http.get(page).is_redirect for page in ("/", "/admin/", "/accounts/tokens/"))
    assert backend.hits == []


def test_mcp_takes_no_other_token_and_no_session(site, agent, alice, client):
    client.force_login(alice.user)
    session = "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items())

    refused = agent.posts(headers={"Authorization": "", "Cookie": session})

    assert refused.status_code == 401 and refused.headers["WWW-Authenticate"].startswith("Bearer ")
    assert "scope `tools`" in Agent(site, alice.token).posts().json()["detail"]


@pytest.mark.parametrize(
    "end",
    [
        lambda: Token.objects.all().delete(),
        lambda: Token.objects.update(expires=timezone.now()),
        lambda: User.objects.update(is_active=False),
    ],
)
def test_access_ends_from_the_next_request(agent, end):
    assert agent.posts().status_code == 200
    end()
    assert agent.posts().status_code == 401


def test_a_paused_token_runs_nothing_and_says_why_where_a_client_shows_it(agent, backend):
    User.objects.update(access_until=timezone.now())

    told = agent.calls("find_invoices", client="Acme")

    assert told.failed and "paused" in told.text and backend.hits == []
    assert agent.posts("tools/list").json()["error"]["message"] == told.text
    User.objects.update(access_until=None)
    assert not agent.calls("find_invoices", client="Acme").failed


def test_requests_that_are_refused_before_the_protocol(site, agent, settings, monkeypatch):
    assert agent.posts(headers={"Origin": site}).status_code == 200
    assert agent.posts(headers={"Origin": "https://other.example"}).status_code == 403
    assert agent.posts(headers={"Host": "other.example"}).status_code == 400
    assert agent.http.get("/mcp").status_code == 405
    for query in ("assistent=desk", "list=some", "assistant=a&assistant=b"):
        assert agent.http.post(f"/mcp?{query}", params=query).status_code == 400
    settings.TOOLCRIB_MAX_REQUEST_MB = 1
    assert agent.posts(params=" " * 2**20 + "{}").status_code == 413
    monkeypatch.setattr(endpoint.requests, "most", 0)
    assert agent.posts().status_code == 429
    settings.SECURE_SSL_REDIRECT = True
    assert agent.posts().status_code == 400


def test_an_assistant_only_narrows(site, agent, alice, backend):
    Assistant.objects.create(name="others", all_tools=True)
    mailer = Assistant.objects.create(name="mailer", tools=["send_mail"])
    mailer.groups.add(Group.objects.get(name="desk"))
    narrow = Agent(site, agent.token, assistant="mailer")

    assert "send_mail" in str(narrow.lists()) and "find_invoices" not in str(narrow.lists())
    assert narrow.calls("find_invoices", client="Acme").failed
    assert narrow.uses("run_code", code="call('find_invoices', {'client': 'Acme'})").failed
    for name in ("others", "missing", ""):
        lost = Agent(site, agent.token, assistant=name)
        assert "no assistant" in lost.calls("find_invoices", client="Acme").text
        assert "send_mail" not in str(lost.lists())
    id = narrow.calls("send_mail", to="kim", body="Hi").pending["id"]
    mailer.delete()
    assert alice.approves(id).states == ["withdrawn"] and backend.hits == []


@pytest.mark.parametrize("made_on", ["page", "api"])
def test_a_token_for_an_assistant_never_has_other_tools(site, alice, backend, made_on):
    mailer = Assistant.objects.create(name="mailer", tools=["send_mail"], everyone=True)
    Assistant.objects.create(name="wide", all_tools=True, everyone=True)
    if made_on == "page":
        form = {"name": "editor", "days": 30, "scope": "tools", "assistant": "mailer"}
        token = browser_of(alice.user).post("/accounts/tokens/", form).context["secret"]
    else:
        token = tools_token(alice, assistant="mailer")
    agent = Agent(site, token)

    for client in (agent, Agent(site, token, assistant="mailer"), Agent(site, token, list="all")):
        assert "send_mail" in str(client.lists()) and "find_invoices" not in str(client.lists())
        assert client.calls("find_invoices", client="Acme").failed
    assert Agent(site, token, assistant="wide").posts().status_code == 403
    Assistant.objects.filter(name="mailer").update(name="post")
    assert alice.http.get("/api/tokens/").json()[0]["assistant"] == "post"
    mailer.delete()
    Assistant.objects.create(name="mailer", all_tools=True, everyone=True)
    assert "no assistant" in agent.calls("find_invoices", client="Acme").text
    assert "(deleted)" in browser_of(alice.user).get("/accounts/tokens/").text
    assert backend.hits == []


@pytest.mark.parametrize(("scope", "assistant"), [("api", "ours"), ("tools", "theirs")])
def test_a_token_is_not_made_wider_than_was_asked(alice, scope, assistant):
    Assistant.objects.create(name="ours", everyone=True)
    Assistant.objects.create(name="theirs")
    fields = {"name": "editor", "days": 30, "scope": scope, "assistant": assistant}

    assert "assistant" in alice.http.post("/api/tokens/", json=fields).json()["errors"]
    page = browser_of(alice.user).post("/accounts/tokens/", fields)
    assert "assistant" in page.context["form"].errors and Token.objects.count() == 1


def test_the_tools_preference_holds(site, agent, alice, backend):
    alice.prefers(tools_enabled=False)

    assert "turned them off" in agent.calls("find_invoices", client="Acme").text
    assert agent.uses("find_tools").failed and backend.hits == []
    assert Agent(site, agent.token, list="all").lists() == {}


def test_a_long_directory_is_whole_and_no_description_would_be_cut(site, agent, grant, monkeypatch):
    assert "find_invoices send_mail" in agent.lists()["find_tools"]["description"]
    grant(fillers(200))

    listed = agent.lists()

    assert all(len(tool["description"]) <= 2048 for tool in listed.values())
    assert "more (200 tools)" in listed["find_tools"]["description"]
    assert "gauge_199" in str(listed) and "gauge_199" in agent.uses("find_tools").text
    monkeypatch.setattr("assistant.gateway.listing.PAGE", 150)
    everything = Agent(site, agent.token, list="all")
    first = everything.asks("tools/list")
    last = everything.asks("tools/list", json.dumps({"cursor": first["nextCursor"]}))
    assert len({tool["name"] for tool in first["tools"] + last["tools"]}) == 204
    assert "nextCursor" not in last and "receipt" in everything.uses("gauge_7").text


def test_a_tool_named_like_a_built_in_one_is_listed_and_called(site, agent, grant, backend):
    names = ["call_result", "call_tool", "site_call_result"]
    grant([desk.listed(name, f"Our {name}.", readOnlyHint=True) for name in names])
    everything = Agent(site, agent.token, list="all")

    ours = {t["description"]: name for name, t in everything.lists().items()}
    for name in names:
        assert "receipt" in everything.uses(ours[f"Our {name}."]).text
    assert "receipt" in agent.calls("call_result").text

    assert [name for name, _ in backend.ran] == [*names, "call_result"]
    waiting = everything.uses("send_mail", to="kim", body="Hi").pending
    assert everything.collects(waiting["id"]).pending == waiting


def test_a_directory_of_any_size_leaves_the_schemas_small_enough_for_codex(agent, grant):
    grant(fillers(900))

    listed = agent.lists()

    assert all(len(json.dumps(tool["inputSchema"])) <= 5000 for tool in listed.values())
    assert "find_invoices send_mail" in str(listed) and "(900 tools)" in str(listed)
    assert "gauge_899" in agent.uses("find_tools").text


def test_exports_of_the_log_do_not_hold_up_a_client(site, agent, alice, monkeypatch):
    begun, release = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(log, "_batch", lambda _: (begun.release(), release.wait(30)) and ("", None))
    admin = add_user(name="root", admin=True)
    (browser := Client()).force_login(admin)
    cookies = {name: cookie.value for name, cookie in browser.cookies.items()}
    export = partial(httpx.get, cookies=cookies, trust_env=False, timeout=30)

    with ThreadPoolExecutor() as pool:
        exports = [pool.submit(export, f"{site}/admin/tools/call/export/") for _ in range(2)]
        assert begun.acquire(timeout=30) and begun.acquire(timeout=30)

        assert agent.posts().status_code == 200 and not any(each.done() for each in exports)
        release.set()


def test_the_tokens_page_gives_each_clients_configuration(site, alice, client, settings):
    client.force_login(alice.user)

    page = client.post("/accounts/tokens/", {"name": "editor", "days": 30, "scope": "tools"})

    claude, cursor, code = map(html.unescape, re.findall(r"(?s)<pre.*?><code>(.*?)<", page.text))
    secret = page.context["secret"]
    url, header = f"{settings.TOOLCRIB_URL}/mcp", {"Authorization": f"Bearer {secret}"}
    assert shlex.split(claude)[-3:] == [url, "--header", f"Authorization: Bearer {secret}"]
    assert json.loads(cursor) == {"mcpServers": {"toolcrib": {"url": url, "headers": header}}}
    assert json.loads(code)["servers"]["toolcrib"] == {
        "type": "http",
        "url": url,
        "headers": header,
    }
    assert "call_tool" in Agent(site, secret).lists()


@pytest.mark.parametrize("by_admin", [False, True])
def test_revoking_a_token_withdraws_what_it_asked_for(agent, alice, backend, by_admin):
    id = agent.calls("send_mail", to="kim", body="Hi").pending["id"]
    token = Token.objects.get(scope="tools").pk

    if by_admin:
        root = browser_of(add_user(name="root", admin=True))
        root.post(f"/admin/assistant/token/{token}/delete/", {"post": "yes"})
    else:
        alice.http.delete(f"/api/tokens/{token}/")

    assert alice.approves(id).status == 409 and backend.hits == []
