"""Code proposes writes, which a person approves together."""

import json

import pytest

from tests.support.agent import agent_of
from tools.models import Call


def packing(count, rest=""):
    given = "{'store': 'north', 'order': n, 'status': 'packed'}"
    return f"for n in range(1, {count + 1}): propose('edit_order', {given})\n{rest}"


def test_a_plan_waits_runs_in_order_and_is_told_as_one_summary(shop, model):
    shop.locked = {2}
    asked = shop.asks("Pack them", [("run_code", {"code": packing(30)})], said="Packing.")
    assert len(asked.approvals) == 30 and shop.writes == [] and len(model.requests) == 1
    assert {call.reason for call in Call.objects.filter(channel="plan")} == {"Packing."}

    paused = shop.approves(asked.approvals)
    assert len(paused.approvals) == 28 and len(model.requests) == 1
    shop.approves(paused.approvals)

    [told] = model.requests[-1].results
    assert [number for number, _ in shop.writes] == [1, *range(3, 31)]
    assert "29 done" in told and "The order is locked" in told and len(told) < 600
    shop.person.says("Thanks", to=asked.conversation)
    assert model.requests[-1].results == [told]


@pytest.mark.parametrize(
    ("rest", "why"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("propose('edit_order', {'order': 'x'})", "do not fit"),
        ("propose('find_invoices', {'client': 'A'})", "use call()"),
        (packing(3), "may have 4 calls"),
    ],
)
def test_code_that_fails_proposes_nothing(shop, model, monkeypatch, rest, why):
    monkeypatch.setattr("tools.calls.plans.MOST_CALLS", 4)

    assert shop.asks("Pack", [("run_code", {"code": packing(2, rest)})]).approvals == []
    assert why in model.requests[-1].results[0] and Call.objects.count() == 1


def test_a_plans_writes_are_told_after_an_edit(shop, model):
    asked = shop.asks("Pack them", [("run_code", {"code": packing(2)})])
    shop.approves(asked.approvals)
    first = shop.person.reads(asked.conversation)["messages"][0]["id"]

    edit = {"edits": first, "text": "Pack them all"}
    shop.person.hears("POST", f"/api/conversations/{asked.conversation}/edit/", json=edit)

    assert str(model.requests[-1].body["messages"][-1]).count("- edit_order") == 2


def test_a_clients_plan_is_collected_once_it_is_decided(site, shop, monkeypatch):
    monkeypatch.setattr("assistant.gateway.calls.WAIT_SECONDS", 0)
    agent = agent_of(site, shop.person)
    id = agent.uses("run_code", code=packing(3)).pending["id"]
    listed = shop.person.http.get("/api/approvals/").json()["results"]
    assert [json.loads(call["arguments_text"])["order"] for call in listed] == [1, 2, 3]
    assert agent.collects(id).pending["state"] == "waiting"

    shop.approves([call["id"] for call in listed])

    assert "3 done" in agent.collects(id).text and len(shop.writes) == 3
