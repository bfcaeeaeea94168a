"""One fault at a time, with real processes: two web workers, Celery, Redis and Postgres."""

import base64
import hmac

import redis

from tests.support.chat import eventually
from tests.support.model import Script

STORY = " ".join(f"word{n}" for n in range(40))


def some_words(heard):
    return len(heard.of("TEXT_MESSAGE_CONTENT")) == 10


def ask_to_mail(person, model):
    model.will_call("send_mail", to="kim@example.org", body="Hi")
    return person.says("Mail Kim")


def approving(person, turn):
    return person.opens("POST", f"/api/approvals/{turn.approvals[0]}/", json={"approve": True})


def test_a_client_resumes_through_another_worker_even_after_a_flush(cluster, model):
    here, there = cluster.alice
    model.will_say(STORY, pause=0.04)
    with here.starts("A story") as first:
        first.listen(until=some_words)
    redis.Redis.from_url(cluster.home.redis_url).flushall()

    rest = there.resumes(first.id, after=first.last_id)

    assert first.text + rest.text == STORY and rest.ending == "success"


def test_without_redis_chat_and_cancel_go_on_and_limited_tools_fail_closed(cluster, model, backend):
    here, there = cluster.alice
    cluster.redis.kill()
    model.will(Script(calls=[("metered", ["{}"]), ("find_invoices", ['{"client":"A"}'])]))
    model.will(Script(text="Well", ending="stall"))

    with here.starts("Look both up") as turn:
        turn.listen(until=lambda heard: heard.text)
        there.cancels(turn.id)
        turn.listen()

    assert turn.ending == "cancelled" and [tool for tool, _ in backend.ran] == ["find_invoices"]
    eventually(lambda: model.streams_open == 0)
    (snapshot,) = there.resumes(turn.id).of("MESSAGES_SNAPSHOT")
    assert snapshot["messages"][-1]["content"] == "Well"

    cluster.redis.start()
    model.will_call("metered")
    assert here.says("Again").states == ["running", "done"]
    eventually(lambda: (turn := here.says("Hi")).events == there.resumes(turn.id).events)


def test_celery_reclaims_a_killed_workers_turns_and_no_write_is_rerun(cluster, model, backend):
    here, there = cluster.alice
    asked = ask_to_mail(here, model)
    model.will(Script(text="Once upon a time", ending="stall"))
    backend.delay = 3
    with here.starts("A story") as story, approving(here, asked):
        story.listen(until=lambda heard: heard.text.endswith("time"))
        with there.opens("GET", f"/api/turns/{story.id}/events/") as relayed:
            relayed.listen(until=lambda heard: heard.text.endswith("time"))
        eventually(lambda: backend.hits)
        cluster.webs[0].kill()

    eventually(lambda: not cluster.rows("SELECT FROM assistant_turn WHERE state = 'running'"), 60)

    assert there.reads(story.conversation)["messages"][1]["text"] == "Once upon a time"
    assert [call["state"] for call in there.calls_in(asked.conversation)] == ["unknown"]
    assert there.approves(asked.approvals[0]).status == 409
    assert there.says("Did it go?", to=asked.conversation).text == "Done."
    assert len(backend.hits) == 1 and "outcome is unknown" in model.requests[-1].results[0]


def test_without_celery_the_next_message_reclaims_the_turn(cluster, model, backend):
    here, there = cluster.alice
    cluster.celery.kill()
    model.will(Script(calls=[("find_invoices", ['{"client":"A"}'])], ending="stall"))
    with here.starts("Invoices") as turn:
        turn.listen(until=lambda heard: heard.of("TOOL_CALL_ARGS"))
        with there.opens("GET", f"/api/turns/{turn.id}/events/") as relayed:
            relayed.listen(until=lambda heard: heard.of("TOOL_CALL_ARGS"))
        cluster.webs[0].kill()

    eventually(lambda: there.says("Hello?", to=turn.conversation).text == "Done.")

    assert [call["state"] for call in there.calls_in(turn.conversation)] == ["cut_off"]
    assert backend.ran == []


def test_celery_sends_the_webhook_signed_without_arguments_and_retries(cluster, model, receiver):
    here, _ = cluster.alice
    receiver.reset()
    receiver.status, receiver.headers = 307, {"Location": f"{receiver.url}/elsewhere"}
    model.will(Script(calls=[("pay", ['{"to": "kim", "body": "Confidential"}'])] * 2))
    ids = here.says("Pay twice").approvals
    here.hears("POST", "/api/approvals/", json={"ids": ids, "approve": True})
    ours = f"id IN {tuple(ids)}"

    def messages():
        return [hit for hit in receiver.hits if ids[0].encode() in hit.body]

    eventually(messages, 60)
    assert len(cluster.rows(f"SELECT FROM tools_call WHERE {ours} AND notify_at > now()")) == 2
    eventually(lambda: "status 307" in (cluster.home.folder("logs") / "all.log").read_text())
    receiver.status = 200
    cluster.rows(f"UPDATE tools_call SET notify_at = now() WHERE {ours} RETURNING 1")
    eventually(lambda: cluster.rows(f"SELECT FROM tools_call WHERE {ours} AND notify_at IS NULL"))

    failed, sent = messages()
    id, at = sent.headers["webhook-id"], sent.headers["webhook-timestamp"]
    signature = hmac.digest(receiver.key, f"{id}.{at}.".encode() + sent.body, "sha256")
    assert sent.headers["webhook-signature"] == "v1," + base64.b64encode(signature).decode()
    assert failed.headers["webhook-id"] == id and b"Confidential" not in sent.body
    assert [call["id"] for call in sent.arguments["data"]["calls"]] == ids


def test_postgres_down_is_a_503_and_no_write_runs_unrecorded(cluster, model, backend):
    here, _ = cluster.alice
    asked = ask_to_mail(here, model)
    cluster.postgres.kill()

    refused = here.approves(asked.approvals[0])
    assert (refused.status, backend.ran) == (503, []) and "database" in refused.detail

    cluster.revive()
    backend.delay = 0.5
    with approving(here, asked) as turn:
        eventually(lambda: backend.hits)
        cluster.postgres.kill()
        cluster.postgres.start()
        turn.listen()
    assert (turn.states, turn.text, len(backend.hits)) == (["running", "done"], "Done.", 1)


def test_sigterm_lets_a_turn_finish_and_stores_one_that_cannot(cluster, model):
    here, there = cluster.alice
    model.will(Script(text="Well", ending="stall"))
    with here.starts("Stall") as stalled:
        stalled.listen(until=lambda heard: heard.text)
        model.will_say(STORY, pause=0.02)
        with here.starts("A story") as story:
            story.listen(until=some_words)
            cluster.webs[0].ask_to_stop()

            assert story.listen().text == STORY and stalled.listen().ending == "error"

    assert there.reads(stalled.conversation)["messages"][1]["text"] == "Well"
    assert there.retries(stalled.conversation).text == "Done."
    cluster.webs[0].wait_or_kill()
