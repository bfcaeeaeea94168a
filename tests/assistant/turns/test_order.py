"""Approved writes are sent one at a time, in the order shown, and checked as they are sent."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal

import pytest
from django.contrib.auth.models import Group
from django.utils import timezone

from assistant.models import Token, Turn
from assistant.turns import recovery, start
from tests.support.agent import agent_of
from tests.support.chat import eventually
from tests.support.desk import listed
from tests.support.fixtures import person
from tests.support.model import Script
from tools.models import Budget, Call, Rule, Spend, Tool


def mails(count):
    return [("send_mail", [json.dumps({"to": "kim", "body": str(n)})]) for n in range(count)]


def sent(backend):
    return [int(arguments["body"]) for _, arguments in backend.ran]


def approving(person, ids, **fields):
    return person.opens("POST", "/api/approvals/", json={"ids": ids, "approve": True, **fields})


def approves_all(person, ids, **fields):
    with approving(person, ids, **fields) as turn:
        return turn.listen()


def states():
    return list(Call.objects.order_by("created").values_list("state", flat=True))


@pytest.fixture
def asked(alice, model):
    model.will(Script(calls=mails(4)))
    return alice.says("Mail four times")


@contextmanager
def first_under_way(person, ids, backend):
    """Approve the writes, and hold the first at the service until the block ends."""
    with backend.held(), approving(person, ids) as turn:
        turn.listen(until=lambda heard: heard.events)
        eventually(lambda: backend.hits)
        yield turn
        backend.release()
        turn.listen()


def test_writes_are_sent_in_the_order_shown_with_their_progress(alice, asked, backend):
    turn = approves_all(alice, asked.approvals[::-1])

    assert sent(backend) == [0, 1, 2, 3] and turn.text == "Done."
    assert [(one["done"], one["total"]) for one in turn.custom("sending")] == [
        (n, 4) for n in range(4)
    ]


def test_a_write_waits_for_those_of_an_earlier_decision(alice, asked, backend):
    with ThreadPoolExecutor() as tabs, first_under_way(alice, asked.approvals[:2], backend):
        later = tabs.submit(approves_all, alice, asked.approvals[2:])
        eventually(lambda: "waiting" not in states())
        running = alice.http.get("/api/approvals/").json()["running"]
        assert [call["queued"] for call in running] == [False, True, True, True]

    assert later.result().ending != "error" and sent(backend) == [0, 1, 2, 3]


def test_a_failure_also_holds_back_a_later_decision(alice, asked, backend):
    backend.status = 422

    with (
        first_under_way(alice, asked.approvals[:2], backend),
        approving(alice, asked.approvals[2:]) as later,
    ):
        later.listen(until=lambda heard: heard.states)
        backend.release()
        later.listen()

    assert states() == ["failed", *["waiting"] * 3]


def test_no_write_is_sent_once_the_token_that_approved_it_has_expired(alice, asked, backend):
    with first_under_way(alice, asked.approvals, backend):
        Token.objects.update(expires=timezone.now())

    assert sent(backend) == [0] and states() == ["done", "withdrawn", "waiting", "waiting"]
    assert "has expired" in Call.objects.get(state="withdrawn").result


def test_a_write_does_not_overtake_one_that_needs_a_second_person(alice, model, backend, grant):
    grant([listed("pay")])
    managers = Group.objects.create(name="managers")
    Rule.objects.create(name="two", tools=["pay"], everyone=True, approvers=managers)
    model.will(Script(calls=[("pay", ["{}"]), *mails(1)]))

    turn = approves_all(alice, alice.says("Pay, and say so").approvals)

    assert backend.hits == [] and turn.custom("call")[-1]["paused"] == "earlier"


@pytest.mark.parametrize("way", ["token", "group"])
def test_an_approvers_batch_ends_with_their_right_to_approve(site, alice, asked, backend, way):
    manager = person(site, "manager", "managers")
    managers = Group.objects.get(name="managers")
    Rule.objects.create(name="two", tools=["send_mail"], everyone=True, approvers=managers)
    approves_all(alice, asked.approvals)

    with first_under_way(manager, asked.approvals, backend):
        if way == "token":
            manager.http.delete(f"/api/tokens/{manager.user.tokens.get().pk}/")
        else:
            manager.user.groups.clear()

    assert sent(backend) == [0]


def test_reads_run_at_once(alice, model, backend):
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"}'])] * 3))

    with backend.held(), alice.starts("Look") as turn:
        assert eventually(lambda: len(backend.hits) == 3)
        backend.release()
        assert turn.listen().text == "Done."


@pytest.mark.parametrize(("status", "state"), [(422, "failed"), (None, "unknown")])
def test_the_rest_wait_again_after_one_that_did_not_succeed(alice, asked, backend, status, state):
    backend.status = status

    paused = approves_all(alice, asked.approvals)

    assert states() == [state, "waiting", "waiting", "waiting"]
    assert paused.approvals == asked.approvals[1:] and paused.custom("call")[-1]["paused"]
    backend.status = 200
    assert approves_all(alice, paused.approvals).text == "Done." and sent(backend) == [0, 1, 2, 3]


def test_a_decision_can_go_on_regardless(alice, asked, backend):
    backend.status = 422

    assert approves_all(alice, asked.approvals, on_failure="continue").text == "Done."
    assert sent(backend) == [0, 1, 2, 3]


def test_paused_calls_go_back_to_their_second_approver(site, alice, asked, backend):
    manager = person(site, "manager", "managers")
    managers = Group.objects.get(name="managers")
    Rule.objects.create(name="two", tools=["send_mail"], everyone=True, approvers=managers)
    approves_all(alice, asked.approvals)
    backend.status = 422

    approves_all(manager, asked.approvals)

    assert approves_all(alice, asked.approvals[1:]).status == 409
    assert manager.http.get("/api/approvals/summary/").json()["count"] == 3


def test_each_writes_timeout_starts_when_it_is_sent(alice, model, backend):
    Tool.objects.update(timeout_seconds=3)
    backend.delay = 0.25
    model.will(Script(calls=mails(14)))

    approves_all(alice, alice.says("Mail").approvals)

    assert states() == ["done"] * 14


def forbid(alice, turn):
    Rule.objects.create(
        name="no", tools=["send_mail"], everyone=True, arguments={"to": {"const": "lee"}}
    )


def require_approver(alice, turn):
    managers = Group.objects.create(name="managers")
    Rule.objects.create(name="two", tools=["send_mail"], everyone=True, approvers=managers)


CHANGES = {
    "stop": lambda alice, turn: alice.cancels(turn.id),
    "delete": lambda alice, turn: alice.http.delete(f"/api/conversations/{turn.conversation}/"),
    "token": lambda alice, turn: alice.http.delete(f"/api/tokens/{Token.objects.get().pk}/"),
    "grant": lambda alice, turn: alice.user.groups.clear(),
    "tools off": lambda alice, turn: alice.prefers(tools_enabled=False),
    "edit": lambda alice, turn: Tool.objects.update(description="Mail everyone."),
    "rule": forbid,
    "approver": require_approver,
}


@pytest.mark.parametrize("change", CHANGES)
def test_queued_writes_are_held_back(alice, asked, backend, change):
    with first_under_way(alice, asked.approvals, backend) as turn:
        CHANGES[change](alice, turn)

    assert sent(backend) == [0] and set(states()[1:]) <= {"cancelled", "withdrawn"}


@pytest.mark.parametrize("way", ["stop", "revoke"])
def test_a_clients_writes_are_held_back_from_the_inbox(site, alice, outsider, backend, way):
    agent = agent_of(site, alice)
    ids = [agent.calls("send_mail", to="kim", body=str(n)).pending["id"] for n in range(3)]

    with first_under_way(alice, ids, backend) as turn:
        assert outsider.cancels(turn.id) == 404
        if way == "stop":
            assert alice.cancels(turn.id) == 202
        else:
            alice.http.delete(f"/api/tokens/{Token.objects.get(scope='tools').pk}/")

    assert sent(backend) == [0] and states()[0] == "done" and not set(states()) & set(Call.OPEN)


def test_after_a_crash_only_the_write_under_way_is_unknown(alice, asked, backend):
    with first_under_way(alice, asked.approvals, backend) as turn:
        Turn.objects.update(lease_until=timezone.now())
        assert recovery.reclaim(Turn.objects.get(pk=turn.id))

    assert sent(backend) == [0] and states() == ["unknown", *["cancelled"] * 3]
    assert "never sent" in Call.objects.get(pk=asked.approvals[1]).result


@pytest.mark.parametrize("calls", [mails(9), [("find_invoices", ['{"client": "A"}'])] * 9])
def test_many_priced_calls_stay_within_the_budget(alice, model, backend, calls):
    Tool.objects.update(price_per_call=2)
    Budget.objects.create(user=alice.user, cost=5)
    model.will(Script(calls=calls))

    if approvals := alice.says("Go").approvals:
        approves_all(alice, approvals, on_failure="continue")

    assert len(backend.hits) == 2 and Spend.objects.get(user=alice.user).cost == Decimal(4)


def test_a_call_that_never_left_is_refunded(alice, model):
    Tool.objects.update(price_per_call=2, calls_per_minute=1)
    model.will(Script(calls=[("find_invoices", ['{"client": "A"}'])] * 2))

    alice.says("Twice")

    assert sorted(states()) == ["done", "failed"]
    assert Spend.objects.get(user=alice.user).cost == 2


def test_a_turn_that_is_queued_without_a_request_is_run_once(alice, model):
    turn = start.send_message(user=alice.user, text="Hello", queued=True).turn

    assert alice.resumes(turn.pk).text == "Done." and len(model.requests) == 1
