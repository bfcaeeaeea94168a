"""Asking again loses nothing, and a repeated request does nothing twice."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from assistant.models import Message
from tests.support.model import Script

KEY = {"Idempotency-Key": "once"}


def texts(person, conversation):
    return [message["text"] for message in person.reads(conversation)["messages"]]


def test_a_repeated_send_replays_the_first_turn(alice, outsider, model):
    def send(person, text="Hello"):
        return person.hears("POST", "/api/conversations/", json={"text": text}, headers=KEY)

    with ThreadPoolExecutor() as pool:
        turns = list(pool.map(send, [alice] * 3))

    assert {(turn.id, turn.text) for turn in turns} == {(turns[0].id, "Done.")}
    assert len(model.requests) == 1
    assert turns[0].id not in (send(outsider).id, send(alice, "Something else").id)


def test_a_repeated_approval_replays_its_result(alice, model, backend):
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    path = f"/api/approvals/{alice.says('Mail').approvals[0]}/"

    first, again = (alice.hears("POST", path, json={"approve": True}, headers=KEY) for _ in "12")

    assert first.states == again.states == ["running", "done"] and len(backend.hits) == 1


@pytest.mark.parametrize("failure", [Script(status=401), Script(text="Half of", ending="drop")])
def test_the_answer_stays_when_asking_again_fails(alice, model, failure):
    model.will(Script(text="First."), failure)
    conversation = alice.says("Hello").conversation

    assert alice.retries(conversation).ending == "error"

    assert texts(alice, conversation) == ["Hello", "First."]
    alice.says("Go on", to=conversation)
    assert texts(alice, conversation) == ["Hello", "First.", "Go on", "Done."]
    assert "Half of" not in str(model.requests[-1].body)


def test_the_answer_is_hidden_while_it_is_given_again_and_returns_on_stop(alice, model):
    model.will(Script(text="First."), Script(text="Second", ending="stall"))
    conversation = alice.says("Hello").conversation

    with alice.opens("POST", f"/api/conversations/{conversation}/retry/", json={}) as again:
        again.listen(until=lambda heard: heard.text)
        assert texts(alice, conversation) == ["Hello"]
        alice.cancels(again.id)
        again.listen()

    assert texts(alice, conversation) == ["Hello", "First."] and Message.objects.count() == 3


def test_a_stale_tab_cannot_ask_again(alice):
    conversation = alice.says("Hello").conversation
    seen = alice.reads(conversation)["messages"][-1]["id"]
    alice.says("More", to=conversation)

    assert alice.retries(conversation, message=seen).status == 409
    assert len(texts(alice, conversation)) == 4
