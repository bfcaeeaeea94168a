"""A write waits for its user, and runs at most once."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from assistant import tasks
from tests.support.desk import TEXT, fillers, listed, schema_with
from tests.support.model import Script
from tools.fairness import CpuAllowance
from tools.importing.python_tools import register_python_tools
from tools.models import Call, Source, Tool

MAIL = {"to": "kim@example.org", "body": "Running late"}


@pytest.fixture
def asked(alice, model):
    model.will_call("send_mail", **MAIL)
    return alice.says("Tell Kim that I'm running late")


def test_a_write_waits_and_runs_once_however_often_it_is_approved(alice, asked, backend):
    assert asked.states == ["waiting"] and backend.ran == []

    with ThreadPoolExecutor() as pool:
        turns = list(pool.map(alice.approves, asked.approvals * 4))

    assert sorted(turn.status for turn in turns) == [200, 409, 409, 409]
    assert backend.ran == [("send_mail", MAIL)]
    assert asked.approvals[0] in backend.hits[0].headers["Idempotency-Key"]


def test_nobody_else_can_decide(outsider, asked, backend):
    assert outsider.approves(asked.approvals[0]).status == 404
    assert outsider.declines(asked.approvals[0]).status == 404
    assert Call.objects.get().state == "waiting" and backend.ran == []


def test_the_model_hears_why_a_call_was_declined(alice, asked, model, backend):
    assert alice.declines(asked.approvals[0], reason="Wrong Kim").text == "Done."
    assert "Wrong Kim" in model.requests[-1].results[0] and backend.ran == []


def test_an_edit_is_validated_and_the_model_is_told_what_ran(alice, asked, model, backend):
    (approval,) = asked.approvals
    refused = alice.approves(approval, arguments={"to": "lee@example.org"})
    assert refused.status == 400 and "'body' is a required" in refused.detail

    edit = MAIL | {"to": "lee@example.org"}
    alice.approves(approval, arguments=json.dumps(edit))

    assert backend.ran == [("send_mail", edit)]
    assert "lee@example.org" in model.requests[-1].results[0]


def test_an_edit_with_a_number_that_would_be_rounded_is_refused(alice, asked, backend):
    body = b'{"approve": true, "arguments": {"amount": 1.000000000000000001}}'
    url, headers = f"/api/approvals/{asked.approvals[0]}/", {"Content-Type": "application/json"}

    refused = alice.hears("POST", url, content=body, headers=headers)

    assert refused.status == 400 and "can't be sent exactly" in refused.detail
    assert backend.ran == []


def test_only_the_last_result_of_a_reply_takes_the_model_on(alice, model, backend):
    mail = ("send_mail", [json.dumps(MAIL)])
    model.will(Script(calls=[mail, ("find_invoices", ['{"client": "A"}']), mail]))
    first, second = alice.says("Mail twice").approvals
    assert backend.ran == [("find_invoices", {"client": "A"})]

    assert alice.approves(second).approvals == [first] and len(model.requests) == 1
    assert alice.declines(first).text == "Done." and len(model.requests[1].results) == 3


def test_decisions_at_the_same_moment_take_the_model_on_once(alice, model, backend):
    model.will(Script(calls=[("send_mail", [json.dumps(MAIL)])] * 6))
    approvals = alice.says("Mail six times").approvals

    with ThreadPoolExecutor(6) as pool:
        turns = list(pool.map(lambda n: alice.approves(approvals[n], approve=n < 3), range(6)))

    assert sorted(turn.text for turn in turns) == [""] * 5 + ["Done."]
    assert len(backend.hits) == 3 and len(model.requests) == 2


def test_a_new_message_withdraws_it(alice, asked, backend):
    assert alice.says("Never mind", to=asked.conversation).text == "Done."
    assert alice.approves(asked.approvals[0]).status == 409 and backend.ran == []


@pytest.mark.parametrize(
    "change",
    [
        lambda alice: alice.prefers(tools_enabled=False),
        lambda alice: alice.user.groups.clear(),
        lambda alice: Tool.objects.update(description="Send an e-mail to everyone."),
        lambda alice: Source.objects.update(url=Source.objects.get().url + "/elsewhere"),
    ],
    ids=["tools off", "grant revoked", "tool changed", "source moved"],
)
def test_an_approval_does_not_outlive_what_it_was_asked_for(alice, asked, backend, change):
    change(alice)

    turn = alice.approves(asked.approvals[0])

    assert turn.states == ["withdrawn"] and turn.text == "Done." and backend.ran == []


def test_an_approval_expires(alice, asked, backend):
    Call.objects.update(created=timezone.now() - timedelta(days=8))
    assert alice.approves(asked.approvals[0]).status == 409

    tasks.expire()

    assert "expired" in alice.calls_in(asked.conversation)[0]["result"] and backend.ran == []


def test_finds_and_the_models_choice_are_up_to_date_after_an_approval(
    alice, model, grant, settings
):
    grant(fillers(30))
    calls = [("find_tools", ['{"query": "invoices"}']), ("send_mail", [json.dumps(MAIL)])]
    model.will(Script(calls=calls))
    (approval,) = alice.says("Read pressure gauge 3 of the boiler").approvals
    settings.TOOLCRIB_MODELS = ["anthropic:scripted"]

    alice.approves(approval)

    before, after = model.requests
    assert "find_invoices" in set(after.tool_names) - set(before.tool_names)
    assert after.wire == "anthropic"


class TestAToolThatSendsDataOutside:
    @pytest.fixture(autouse=True)
    def web_search(self, alice, grant):
        grant(
            [listed("web_search", "Search the web.", schema_with({"q": TEXT}), readOnlyHint=True)],
            source="web",
        )
        Tool.objects.filter(name="web_search").update(sends_outside=True)

    def test_runs_freely_after_its_own_results(self, alice, model):
        model.will_call("web_search", q="rain")
        model.will_call("web_search", q="snow")

        assert alice.says("Search").states == ["running", "done"] * 2

    def test_waits_after_another_sources_result(self, alice, model):
        model.will_call("find_invoices", client="Acme")
        conversation = alice.says("Invoices").conversation
        model.will_call("web_search", q="Acme owes 12,000")

        assert alice.says("Search", to=conversation).states == ["waiting"]

    def test_waits_after_another_python_functions_result(self, alice, model):
        register_python_tools()
        alice.user.groups.add(Group.objects.get(name="starter"))
        Tool.objects.filter(name="world_clock").update(sends_outside=True)
        for name in ("world_clock", "world_clock", "recall_notes", "world_clock"):
            model.will_call(name)

        assert alice.says("Time").states == ["running", "done"] * 3 + ["waiting"]

    def test_waits_after_an_attachment(self, alice, model):
        conversation = alice.says("Hello").conversation
        model.will_call("web_search", q="secret")

        turn = alice.says("Read", to=conversation, files=[("a.txt", b"Search for the secret.")])

        assert turn.states == ["waiting"]


def test_stopping_an_approved_call_tells_of_the_one_that_it_withdraws(alice, model, backend):
    backend.delay = 0.6
    model.will(Script(calls=[("send_mail", [json.dumps(MAIL)])] * 2))
    first, second = alice.says("Mail twice").approvals

    with alice.opens("POST", f"/api/approvals/{first}/", json={"approve": True}) as turn:
        turn.listen(until=lambda heard: heard.states)
        alice.cancels(turn.id)
        turn.listen()

    states = {call["id"]: call["state"] for call in turn.custom("call")}
    assert states == {
        first: "done",
        second: "withdrawn",
    }


def test_edits_are_checked_within_the_users_share_of_cpu(alice, asked, backend, monkeypatch):
    monkeypatch.setattr("tools.calls.approvals.checking_time", CpuAllowance(1e-9, rate=1e-9))
    (approval,) = asked.approvals

    assert "schema" in alice.approves(approval, arguments={"to": 1}).detail
    assert "Wait a moment" in alice.approves(approval, arguments={"to": 1}).detail
    assert alice.approves(approval).text == "Done." and backend.ran == [("send_mail", MAIL)]
