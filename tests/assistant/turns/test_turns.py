"""A turn runs apart from its connection: it can be resumed, stopped and retried."""

from concurrent.futures import ThreadPoolExecutor

from assistant.turns.runner import runner
from tests.support.chat import eventually
from tests.support.model import Script
from tools import db

STORY = " ".join(f"word{n}" for n in range(40))


def some_words(heard):
    return len(heard.of("TEXT_MESSAGE_CONTENT")) == 5


def test_a_dropped_stream_resumes_without_gap_or_repeat(alice, outsider, model):
    model.will_say(STORY, pause=0.01)
    with alice.starts("A story") as first:
        first.listen(until=some_words)

    rest = alice.resumes(first.id, after=first.last_id)

    assert first.text + rest.text == STORY and rest.ending == "success"
    assert outsider.resumes(first.id).status == outsider.cancels(first.id) == 404


def test_an_ended_turn_replays_from_redis(alice, model):
    model.will_say(STORY)
    turn = alice.says("A story")
    eventually(lambda: not runner.turns)

    assert alice.resumes(turn.id).events == turn.events
    assert alice.resumes(turn.id, after="7").events == turn.events[7:]
    assert alice.resumes(turn.id, after=turn.last_id).events == []


def test_stopping_closes_the_providers_stream_and_keeps_what_was_said(alice, model, backend):
    calls = [("find_invoices", ['{"client": "Acme"}'])]
    model.will(Script(text="Let me look.", calls=calls, ending="stall"))

    with alice.starts("Invoices") as turn:
        turn.listen(until=lambda heard: heard.of("TOOL_CALL_ARGS"))
        assert alice.says("Hello?", to=turn.conversation).status == 409
        alice.cancels(turn.id)
        turn.listen()

    assert (turn.ending, turn.states, backend.ran) == ("cancelled", ["cancelled"], [])
    eventually(lambda: model.streams_open == 0)
    assert alice.reads(turn.conversation)["messages"][1]["text"] == "Let me look."
    assert alice.says("Hello?", to=turn.conversation).text == "Done."


def test_stopping_abandons_a_read_but_lets_a_write_finish(alice, model, backend):
    backend.delay = 0.6
    model.will_call("find_invoices", client="Acme")
    with alice.starts("Invoices") as read:
        read.listen(until=lambda heard: heard.states)
        alice.cancels(read.id)
        read.listen()
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    (approval,) = alice.says("Mail").approvals
    with alice.opens("POST", f"/api/approvals/{approval}/", json={"approve": True}) as write:
        write.listen(until=lambda heard: heard.states)
        alice.cancels(write.id)
        write.listen()

    assert (read.states, read.ending) == (["running", "cancelled"], "cancelled")
    assert (write.states, write.ending) == (["running", "done"], "cancelled")


def test_stopping_withdraws_a_waiting_write_and_says_so(alice, model, backend):
    backend.delay = 0.6
    mail = ("send_mail", ['{"to": "kim@example.org", "body": "Hi"}'])
    model.will(Script(calls=[("find_invoices", ['{"client": "Acme"}']), mail]))

    with alice.starts("Both") as turn:
        turn.listen(until=lambda heard: heard.states)
        alice.cancels(turn.id)
        turn.listen()

    assert turn.states == ["running", "waiting", "cancelled", "withdrawn"]
    assert turn.ending == "cancelled"


def test_a_commit_that_was_never_confirmed_is_safe_to_repeat(alice, model, backend, monkeypatch):
    run = db.run

    async def run_twice(function, *arguments, **options):
        await run(function, *arguments, **options)
        return await run(function, *arguments, **options)

    monkeypatch.setattr(db, "run_with_retries", run_twice)
    model.will_call("find_invoices", client="Acme")
    model.will_call("send_mail", to="kim@example.org", body="Hi")

    asked = alice.says("Mail the invoices")

    assert alice.approves(asked.approvals[0]).text == "Done." and len(backend.hits) == 2
    assert len(alice.reads(asked.conversation)["messages"]) == 4


def test_of_two_racing_messages_one_is_refused(alice, model):
    conversation = alice.says("Hello").conversation
    model.will_say(STORY, pause=0.02)

    with ThreadPoolExecutor() as pool:
        turns = list(pool.map(lambda text: alice.says(text, to=conversation), "AB"))

    assert sorted(turn.status for turn in turns) == [200, 409]
    assert len(alice.reads(conversation)["messages"]) == 4


def test_a_failed_turn_keeps_the_message_and_can_be_retried(alice, model):
    model.will(Script(status=401))
    turn = alice.says("Remember the 14th")
    assert turn.ending == "error"

    assert alice.retries(turn.conversation).text == "Done."
    texts = [message["text"] for message in alice.reads(turn.conversation)["messages"]]
    assert texts == ["Remember the 14th", "Done."]


def test_a_retry_replaces_the_answer_and_runs_no_call_again(alice, model, backend):
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    model.will_say("First answer.")
    turn = alice.says("Mail")
    alice.approves(turn.approvals[0])

    assert alice.retries(turn.conversation, model="anthropic:scripted").text == "Done."
    assert "First answer" not in str(alice.reads(turn.conversation))
    assert len(backend.hits) == len(model.requests[-1].results) == 1


def test_reasoning_text_and_line_separators_pass_through(alice, model):
    text = "a\u2028b\n\ndata: {}\n\n\x85🙂"
    model.will(Script(reasoning="Hmm.", text=text))

    turn = alice.says(text)

    assert turn.text == text and turn.of("REASONING_MESSAGE_CONTENT")
    question, answer = alice.reads(turn.conversation)["messages"]
    assert (question["text"], answer["text"], answer["reasoning"]) == (text, text, "Hmm.")
