"""Routines while processes are killed, and a thousand of them due at once."""

import json
import re
import statistics
import time
from collections import Counter
from datetime import UTC

import pytest

from tests.support.chat import eventually
from tests.support.model import Script

ALLOW = [{"tools": ["send_mail"], "arguments": {"to": {}, "body": {}}}]
MAKE_DUE = "UPDATE assistant_routine SET next_run = now() RETURNING id, next_run"
# A thousand copies of the one routine, for a hundred new users, all due now.
MULTIPLY = """
WITH owners AS (
    INSERT INTO tools_user (username, password, first_name, last_name, email, time_zone,
                            is_superuser, is_staff, is_active, date_joined)
    SELECT 'owner-' || n, '', '', '', '', '', false, false, true, now()
    FROM generate_series(1, 100) n RETURNING id
), spaces AS (
    INSERT INTO tools_workspace (id, user_id, channel, name, sources_read)
    SELECT gen_random_uuid(), id, '', '', '{}' FROM owners, generate_series(1, 10)
    RETURNING id, user_id
)
INSERT INTO assistant_routine
SELECT (jsonb_populate_record(routine, to_jsonb(spaces) || jsonb_build_object('next_run', now()))).*
FROM assistant_routine routine, spaces RETURNING 1
"""


@pytest.fixture
def make(cluster):
    def make(text, **fields):
        fields = {"name": "Report", "text": text, "schedule": "0 0 29 2 *", **fields}
        cluster.alice[0].http.post("/api/routines/", json=fields).raise_for_status()

    yield make
    cluster.revive()
    cluster.rows(
        "WITH runs AS (DELETE FROM assistant_run), tokens AS (DELETE FROM assistant_routine_tokens)"
        " DELETE FROM assistant_routine RETURNING 1"
    )
    eventually(
        lambda: not cluster.rows("SELECT 1 FROM assistant_turn WHERE state = 'running'"), 120
    )


def mail_once(request):
    last = request.body["messages"][-1]
    if last["role"] != "user":
        return Script(text="It is sent.", pause=0.1)
    [name] = re.findall(r"report-\d+", str(last["content"]))
    return Script(calls=[("send_mail", [json.dumps({"to": name, "body": "Due."})])], pause=0.1)


def test_no_due_time_is_lost_or_run_twice_under_kills(cluster, make, model, backend):
    model.respond, routines = mail_once, 6
    for n in range(routines):
        make(f"Mail report-{n}", allow=ALLOW)
    victims, due = [cluster.celery, cluster.redis, cluster.webs[0], cluster.beat], []

    def runs(where="true"):
        return cluster.rows(f"SELECT routine_id, key FROM assistant_run WHERE {where}")

    for victim in victims:
        due.extend(cluster.rows(MAKE_DUE))
        eventually(lambda: len(runs()) == len(due), 120)  # Some have started, and some are queued.
        victim.kill()
        victim.start()
        eventually(lambda: not runs("ended IS NULL"), 180)

    assert sorted(runs()) == sorted((id, at.astimezone(UTC).isoformat()) for id, at in due)
    [(asked,)] = cluster.rows(
        "SELECT count(*) FROM assistant_message WHERE role = 'user' AND text LIKE 'Mail report-%'"
    )
    assert asked == len(due) == len(runs("conversation_id IS NOT NULL"))
    sent = Counter(arguments["to"] for _, arguments in backend.ran)
    assert max(sent.values()) <= len(victims) and sent.total() >= len(runs("state = 'finished'"))
    assert runs("state = 'failed'") == runs("error = 'The server stopped during this turn.'")


def test_chat_is_answered_while_a_thousand_routines_are_due(cluster, make, model, backend):
    def chat_seconds():
        started = time.monotonic()
        assert cluster.alice[0].says("Hello").ending == "success"
        return time.monotonic() - started

    def states():
        return dict(cluster.rows("SELECT state, count(*) FROM assistant_run GROUP BY 1"))

    slow = Script(text="word " * 20, pause=0.1)
    model.respond = lambda request: slow if "Long report" in str(request.body) else Script("Hi.")
    make("Long report")
    before, during = [chat_seconds() for _ in range(20)], []

    assert len(cluster.rows(MULTIPLY)) == 1000

    deadline = time.monotonic() + 180
    while (now := states()).get("finished", 0) < 32:
        assert now.get("running", 0) <= 16 and time.monotonic() < deadline
        during.append(chat_seconds())
    assert sum(now.values()) == 1000 and now["queued"] > 500 and "failed" not in now
    print("Median seconds before and during:", *map(statistics.median, (before, during)))
