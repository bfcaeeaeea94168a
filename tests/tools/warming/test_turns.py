"""Warming as a user and a model meet it."""

from decimal import Decimal

import pytest

from assistant.models import Turn
from tests.support.chat import eventually
from tests.support.model import Script, fragments
from tests.support.model_streams import frames
from tools.models import Budget, Call, Spend, Tool, User, WarmingCount


@pytest.fixture
def warmed(alice):
    Tool.objects.filter(name="find_invoices").update(warm=True, price_per_call="0.25")
    return alice


@pytest.fixture
def held(backend, monkeypatch):
    """Hold the reply at each lone space until a guess has reached the backend."""

    def held_frames(request, script):
        for is_content, data in frames(request, script):
            if is_content and b'" "' in data:
                eventually(lambda: backend.hits)
            yield is_content, data

    monkeypatch.setattr("tests.support.model.frames", held_frames)


def test_a_wrong_guess_is_paid_for_and_reaches_nobody(warmed, model, backend, held):
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"', " ", ', "limit": 5}'])]))

    turn = warmed.says("Find Acme's invoices")

    assert [hit.arguments for hit in backend.hits] == [
        {"client": "Acme"},
        {"client": "Acme", "limit": 5},
    ]
    for seen in (turn.events, model.requests[1].body, list(Call.objects.values())):
        assert "receipt-2" in str(seen) and "receipt-1" not in str(seen)
    assert Turn.objects.get().tool_cost == Decimal("0.5")


def test_the_guesses_of_one_reply_share_the_budget(warmed, model, backend, held):
    Budget.objects.create(user=User.objects.get(username="alice"), cost="0.6")
    calls = [("find_invoices", [f'{{"client": "Client {n}"}}', " "]) for n in range(8)]
    model.will(Script(calls=calls, ending="cut_off"))

    warmed.says("Find everyone's invoices")

    assert len(backend.hits) == 1  # What is left must still cover a real call.


def test_guesses_and_calls_together_stay_within_the_budget(warmed, model, backend, held):
    Budget.objects.create(user=warmed.user, cost=1)
    calls = [("find_invoices", [f'{{"client": "C{n}"', " ", ', "limit": 5}']) for n in range(6)]
    model.will(Script(calls=calls))

    turn = warmed.says("Find everyone's invoices")

    assert "done" in turn.states and len(backend.hits) <= 4
    assert len(backend.hits) / 4 <= Spend.objects.get(user=warmed.user).cost <= 1


@pytest.mark.parametrize(("status", "reads"), [(200, 1), (500, 2)])
def test_each_read_is_paid_for_once(warmed, model, backend, held, status, reads):
    backend.status = status
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"}', " "])]))

    warmed.says("Find Acme's invoices")

    assert len(backend.hits) == reads
    assert Spend.objects.get(user=warmed.user).cost == Turn.objects.get().tool_cost == reads / 4


def test_a_right_guess_is_not_served_if_the_reply_is_cut_off(warmed, model, backend, held):
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"}', " "])], ending="cut_off"))

    turn = warmed.says("Find Acme's invoices")

    assert turn.states == ["cut_off"] and "receipt" not in str(turn.events)
    assert WarmingCount.objects.values_list("hits", "wasted").get() == (0, 1)


def test_a_megabyte_is_sent_once_and_whole(warmed, model, backend):
    client = "Acme " * 200_000
    model.will(Script(calls=[("find_invoices", fragments(f'{{"client": "{client}"}}', 500))]))

    warmed.says("Find their invoices")

    assert backend.ran == [("find_invoices", {"client": client})]
