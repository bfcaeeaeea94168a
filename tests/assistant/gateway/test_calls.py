"""A client's calls pass the same checks, gate, limits and log as a model's."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import httpx
import pytest
from django.contrib.auth.models import Group
from django.utils import timezone
from PIL import Image

from assistant.deletion import delete_past_retention
from assistant.gateway import calls
from assistant.models import Turn
from assistant.tasks import reclaim_turns
from tests.support.agent import agent_of
from tests.support.chat import eventually
from tests.support.desk import listed
from tests.support.fixtures import person
from tools.models import Budget, Call, Rule, Spend, Tool, User, Workspace

MAIL = {"to": "kim", "body": "Hi"}


def test_a_tool_is_found_with_its_schema_run_and_logged(agent, alice, backend, client):
    found = agent.uses("find_tools", query="unpaid bills of a customer").text.splitlines()
    told = agent.calls("find_invoices", client="Acme")

    assert json.loads(found[0])["inputSchema"]["required"] == ["client"]
    assert told.text == '{"receipt":"receipt-1"}' and not told.failed and not told.pending
    User.objects.update(is_superuser=True, is_staff=True)
    client.force_login(alice.user)
    logged = Call.objects.get(name="find_invoices")
    assert (logged.channel, logged.workspace.name, logged.state) == ("mcp", "editor", "done")
    assert "editor" in client.get("/admin/tools/call/").text
    assert "editor" in client.get(f"/admin/tools/call/{logged.pk}/change/").text


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ('"arguments": {"client": "Acme", "client": "Birch"}', "duplicate key"),
        ('"arguments": {"client": "Acme", "limit": 1.00000000000000000001}', "exactly"),
        ('"arguments": {"client": "Acme", "limit": NaN}', "not valid JSON"),
        ('"arguments": {"client": "Acme", "limit": "5"}', "inputSchema"),
        ('"arguments": {"client": "Acme", "limit": null}', "schema"),
        ('"arguments": "{\\"client\\": \\"Acme\\"}"', "call_tool"),
        ('"arguments": {"client": "Acme"}, "state": "open"', "call_tool"),
    ],
)
def test_arguments_are_never_repaired(agent, backend, arguments, why):
    params = f'{{"name": "call_tool", "arguments": {{"name": "find_invoices", {arguments}}}}}'

    told = agent.asks("tools/call", params)

    assert told["isError"] and why in str(told) and backend.hits == []


def test_a_write_waits_once_however_often_it_is_asked_for(agent, alice, backend, settings):
    orders = [MAIL, dict(reversed(MAIL.items()))] * 4
    with ThreadPoolExecutor(8) as pool:
        first, *rest = pool.map(lambda mail: agent.calls("send_mail", **mail).pending, orders)
    id = first["id"]

    url = f"{settings.TOOLCRIB_URL}/approvals/?call={id}"
    assert first == {"state": "waiting", "id": id, "url": url} and rest == [first] * 7
    assert agent.collects(id).pending == first and backend.hits == []
    assert agent.calls("send_mail", to="kim", body="Ho").pending["id"] != id
    alice.approves(id, arguments=MAIL | {"body": "Edited"})
    outcome = agent.collects(id)
    assert "receipt-1" in outcome.text and "Edited" in outcome.text
    assert agent.collects(id) == outcome and len(backend.hits) == 1


@pytest.mark.parametrize(("approve", "outcome"), [(True, "receipt-1"), (False, "declined")])
def test_a_repeat_gets_the_outcome_that_was_never_collected(agent, alice, approve, outcome):
    id = agent.calls("send_mail", **MAIL).pending["id"]
    alice.approves(id, approve=approve)

    repeat, deliberate = (agent.calls("send_mail", **MAIL) for _ in range(2))

    assert outcome in repeat.text and "Nothing new was run" in repeat.text
    assert deliberate.pending["state"] == "waiting" and deliberate.pending["id"] != id


def test_a_token_gets_only_its_own_calls(site, agent, alice, outsider):
    id = agent.calls("send_mail", **MAIL).pending["id"]
    second = agent_of(site, alice)

    assert second.calls("send_mail", **MAIL).pending["id"] != id
    alice.approves(id)
    for told in (second.collects(id), agent_of(site, outsider).collects(id), agent.collects("x")):
        assert told.failed and told.text == calls.NO_SUCH_CALL


def test_a_second_approver_decides_a_clients_call(site, agent, alice, backend, monkeypatch):
    manager = person(site, "manager", "managers")
    managers = Group.objects.get(name="managers")
    Rule.objects.create(name="four-eyes", tools=["send_mail"], everyone=True, approvers=managers)
    id = agent.calls("send_mail", **MAIL).pending["id"]
    alice.approves(id)
    again = agent.calls("send_mail", **MAIL).pending
    assert again["id"] == id and "managers" in again["note"] and backend.hits == []

    monkeypatch.setattr(calls, "WAIT_SECONDS", 30)
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(agent.collects, id)
        manager.approves(id)

    assert "receipt-1" in outcome.result().text and len(backend.hits) == 1


def hours_pass(hours):
    """Move back the times at which clients read each source."""
    for workspace in Workspace.objects.all():
        workspace.sources_read = {k: at - hours * 3600 for k, at in workspace.sources_read.items()}
        workspace.save()


@pytest.mark.parametrize("way", ["a stored result", "what code printed"])
def test_data_counts_from_when_it_was_last_read(agent, grant, backend, way):
    grant([listed("search_web", readOnlyHint=True)], source="web")
    Tool.objects.filter(name="search_web").update(sends_outside=True)
    backend.body = {"salary": "SECRET", "rest": "x" * 60_000}
    agent.uses("run_code", code="call('find_invoices', {'client': 'Acme'})['salary']")
    hours_pass(25)

    if way == "a stored result":
        told = agent.uses("run_code", code="result_1['salary']")
    else:
        told = agent.collects(str(Call.objects.get(name="run_code").pk))
    hours_pass(2)

    assert "SECRET" in told.text and agent.calls("search_web", text="SECRET").pending


def test_a_files_data_counts_from_when_a_tool_last_read_it(agent, grant, backend):
    grant(
        [listed("scan", readOnlyHint=True), listed("search_web", readOnlyHint=True)], source="web"
    )
    binding = {"path": "/scan", "body": "multipart/form-data", "files": ["text"]}
    Tool.objects.filter(name="scan").update(binding=binding)
    Tool.objects.filter(name="search_web").update(sends_outside=True)
    agent.uses("run_code", code="save('pay.txt', str(call('find_invoices', {'client': 'Acme'})))")
    hours_pass(23)
    agent.calls("scan", text="file_1")
    hours_pass(2)

    assert agent.calls("search_web", text="What it read").pending["state"] == "waiting"


def test_a_sources_own_stored_result_does_not_gate_it(agent, backend):
    Tool.objects.update(sends_outside=True)
    backend.body = {"next": "Birch", "rest": "x" * 60_000}
    agent.calls("find_invoices", client="Acme")

    assert agent.uses("run_code", code="result_1['next']").text == "Birch"
    assert not agent.calls("find_invoices", client="Birch").pending


def test_calls_from_code_count_towards_the_rate(agent, backend, settings):
    settings.TOOLCRIB_CLIENT_CALLS_PER_MINUTE = 4

    told = agent.uses("run_code", code="for n in range(9): call('find_invoices', {'client': 'A'})")

    assert "4 calls a minute" in told.text and len(backend.hits) == 3


def test_sending_outside_is_judged_by_what_the_token_lately_read(site, agent, alice, grant):
    grant([listed("search_web", readOnlyHint=True)], source="web")
    Tool.objects.filter(name="search_web").update(sends_outside=True)
    assert not agent.calls("search_web", text="a").pending
    agent.calls("find_invoices", client="Acme")

    assert agent.calls("search_web", text="b").pending["state"] == "waiting"
    assert not agent_of(site, alice).calls("search_web", text="b").pending
    hours_pass(25)
    assert not agent.calls("search_web", text="c").pending
    agent.collects(str(Call.objects.get(name="find_invoices").pk))
    assert agent.calls("search_web", text="d").pending["state"] == "waiting"


def test_calls_are_paid_for_until_the_budget_is_used(agent, alice, backend):
    Tool.objects.update(price_per_call=1)
    Budget.objects.create(user=alice.user, cost=3)

    agent.calls("find_invoices", client="Acme")
    agent.uses("run_code", code="call('find_invoices', {'client': 'Acme'})")
    alice.approves(agent.calls("send_mail", **MAIL).pending["id"])

    assert "budget" in agent.calls("find_invoices", client="Acme").text
    assert Spend.objects.get(user=alice.user).cost == Decimal(3) and len(backend.hits) == 3


def test_limits_hold_across_a_users_tokens(site, agent, alice, settings):
    settings.TOOLCRIB_CLIENT_WAITING_CALLS, settings.TOOLCRIB_CLIENT_CALLS_PER_MINUTE = 1, 2
    second = agent_of(site, alice)
    first = agent.calls("send_mail", **MAIL)

    assert "waiting for approval already" in second.calls("send_mail", **MAIL).text
    assert agent.calls("send_mail", **MAIL) == first
    assert not second.calls("find_invoices", client="Acme").failed
    assert "2 calls a minute" in agent.calls("find_invoices", client="Acme").text
    assert agent.collects(first.pending["id"]) == first


def test_a_call_is_finished_and_paid_for_after_its_client_has_gone(agent, alice, backend):
    Tool.objects.update(price_per_call=1)
    backend.delay = 1.5
    params = '{"name": "find_invoices", "arguments": {"client": "Acme"}}'

    with pytest.raises(httpx.ReadTimeout):
        agent.posts("tools/call", params, timeout=0.7)

    eventually(Call.objects.filter(state="done").exists)
    assert Spend.objects.get(user=alice.user).cost == 1


def test_a_slow_call_is_collected_later(agent, backend, monkeypatch):
    monkeypatch.setattr(calls, "RUN_SECONDS", 0)
    backend.delay = 0.3

    pending = agent.calls("find_invoices", client="Acme").pending

    assert pending["state"] == "running"
    eventually(lambda: "receipt-1" in agent.collects(pending["id"]).text)


def test_a_slow_read_is_not_taken_for_dead(agent, backend, settings, monkeypatch):
    monkeypatch.setattr(calls, "RUN_SECONDS", 0)
    settings.TOOLCRIB_LEASE_SECONDS, backend.delay = 0.4, 2
    id = agent.calls("find_invoices", client="Acme").pending["id"]
    Call.objects.update(created=timezone.now() - timedelta(hours=1))

    eventually(Call.objects.exclude(alive_at=None).exists)
    reclaim_turns()

    eventually(lambda: "receipt-1" in agent.collects(id).text)


@pytest.mark.parametrize("noticed_by", ["celery", "client"])
def test_a_read_whose_worker_died_is_closed_within_a_minute(agent, noticed_by):
    agent.calls("find_invoices", client="Acme")
    Call.objects.update(state="running", created=timezone.now() - timedelta(seconds=45))

    reclaim_turns() if noticed_by == "celery" else agent.collects(str(Call.objects.get().pk))

    assert Call.objects.get(state="cancelled").result == "The server stopped during the call."


def test_a_write_whose_worker_died_is_reported_and_not_run_again(agent, alice, backend):
    id = agent.calls("send_mail", **MAIL).pending["id"]
    turn = Turn.objects.create(user=alice.user, lease_until=timezone.now())
    now = timezone.now()
    Call.objects.update(state="running", run_by=turn.pk, decided_at=now, sent_at=now)

    told = eventually(lambda: (told := agent.calls("send_mail", **MAIL)).failed and told)

    assert "outcome is unknown" in told.text and backend.hits == []
    assert str(Call.objects.get().pk) == id


def test_the_retention_period_holds_for_a_clients_calls(agent, settings):
    settings.TOOLCRIB_RETENTION_DAYS = 1
    agent.calls("find_invoices", client="Acme")
    agent.calls("send_mail", **MAIL)
    Call.objects.update(created=timezone.now() - timedelta(days=2))
    agent.calls("find_invoices", client="Birch")

    delete_past_retention()

    kept = str(list(Call.objects.values()))
    assert "Acme" not in kept and "receipt-1" not in kept and "kim" in kept and "Birch" in kept
    assert (
        "no longer kept" in agent.collects(str(Call.objects.get(result="", state="done").pk)).text
    )


def test_a_long_result_is_previewed_and_only_its_token_reads_it(site, agent, alice, backend):
    backend.body = [{"id": n, "total": 2} for n in range(20_000)]
    code = "sum(row['total'] for row in result_1)"

    preview = agent.calls("find_invoices", client="Acme").text

    assert "result_1" in preview and len(preview) < 10_000
    assert agent.uses("run_code", code=code).text == "40000"
    assert agent_of(site, alice).uses("run_code", code=code).failed
    assert agent.uses("run_code", code=f"call('send_mail', {MAIL})").failed
    assert len(backend.hits) == 1


def test_an_image_is_shown_and_its_user_can_download_it(agent, alice, backend, settings):
    Image.new("RGB", (8, 8), "red").save(picture := io.BytesIO(), "PNG")
    backend.body, backend.headers = picture.getvalue(), {"Content-Type": "image/png"}

    told = agent.calls("find_invoices", client="Acme")

    shown = Image.open(io.BytesIO(base64.b64decode(told["content"][1]["data"])))
    link = told.text.rpartition(settings.TOOLCRIB_URL)[2].removesuffix("]")
    assert shown.size == (8, 8) and "file_1" in told.text
    assert alice.http.get(link).content == backend.body and agent.http.get(link).status_code == 401


def test_calls_that_outlast_their_requests_are_bounded(agent, backend, monkeypatch):
    monkeypatch.setattr(calls, "RUN_SECONDS", 0)
    monkeypatch.setattr(calls.running_calls, "most", 1)
    backend.delay = 2
    slow = agent.calls("find_invoices", client="Acme").pending

    assert "Too many" in agent.calls("find_invoices", client="Birch").text
    eventually(lambda: "receipt-1" in agent.collects(slow["id"]).text)


def test_a_clients_old_file_is_not_sent_outside_unasked(agent, backend):
    binding = {"path": "/scan", "body": "multipart/form-data", "files": ["client"]}
    Tool.objects.filter(name="find_invoices").update(sends_outside=True, binding=binding)
    agent.uses("run_code", code='save("figures.txt", "Private")')
    Call.objects.update(created=timezone.now() - timedelta(days=2))

    assert agent.calls("find_invoices", client="file_1").pending["state"] == "waiting"
    assert backend.hits == []
