"""Many turns and MCP calls while processes are killed at random.

`--fault-turns 2000` is the long version.
"""

import json
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import httpx
import psutil

from tests.support.agent import Agent, tools_token
from tests.support.chat import eventually
from tests.support.model import Script

SEED, CLIENTS, MCP_CLIENTS, LONGEST_SECONDS = 7, 6, 2, 1200
WRITES = {"write": "send_mail", "pay": "pay"}  # Paying needs a second approver.


def respond(request):
    """Act on the last message, such as "write 3.14", then answer."""
    last = request.body["messages"][-1]
    if last["role"] != "user":
        return Script(text="All done here. " * 5, pause=0.003)
    kind, mark = re.findall(r"(read|write|pay) ([\d.]+\d)", str(last["content"]))[-1]
    calls = [("find_invoices", [json.dumps({"client": mark})])]
    if kind in WRITES:
        calls.append((WRITES[kind], ['{"to": "kim", ', f'"body": "{mark}"}}']))
    return Script(text="One moment.", calls=calls, pause=0.003)


class Client:
    def __init__(self, name, person, approver):
        self.approver = approver
        self.name, self.person, self.random = name, person, random.Random(f"{SEED} {name}")
        self.accepted, self.approved, self.statuses = [], set(), Counter()
        self.sent = 0

    def chat(self, turns, deadline):
        goal, conversation = len(self.accepted) + turns, None
        while len(self.accepted) < goal and time.monotonic() < deadline:
            self.sent += 1
            mark, kind = f"{self.name}.{self.sent}", self.random.choice(["read", *WRITES])
            turn = self._hear(self._anywhere().starts(f"{kind} {mark}", to=conversation))
            if turn and turn.status == 200:
                self.accepted.append(f"{kind} {mark}")
            if not turn or not turn.events:
                conversation = conversation if self.random.random() < 0.7 else None
                time.sleep(0.1)
                continue
            conversation = turn.conversation if self.random.random() < 0.8 else None
            for approval in turn.approvals:
                self._decide(approval, mark, kind)

    def _decide(self, approval, mark, kind):
        answers = [self.random.random() < 0.8 for _ in range(2 if kind == "pay" else 1)]
        self.approved |= {mark} if all(answers) else set()
        for decider, approve in zip([self.person, self.approver], answers, strict=False):
            for _ in range(3):  # Like a user who can't tell whether the click arrived.
                path, body = f"/api/approvals/{approval}/", {"approve": approve}
                self._hear(self.random.choice(decider).opens("POST", path, json=body))

    def _anywhere(self):
        return self.random.choice(self.person)

    def _hear(self, stream):
        heard = None
        with suppress(httpx.TransportError), stream as turn:
            heard = turn
            self.statuses[turn.status] += 1
            turn.listen()
        return heard


class McpClient(Client):
    """Asks for each write twice, and again whenever an answer is lost."""

    def __init__(self, name, person, approver):
        super().__init__(name, person, approver)
        token = tools_token(person[0])
        self.agents = [Agent(each.http.base_url, token) for each in person]
        self.ids = {}  # By mark.

    def chat(self, turns, deadline):
        for _ in range(-(-turns // 2)):  # Each is a read and a write.
            self.sent += 1
            mark, kind = f"{self.name}.{self.sent}", self.random.choice(list(WRITES))
            self._call("find_invoices", client=mark)
            first, again = (self._call(WRITES[kind], to="kim", body=mark) for _ in range(2))
            assert first.pending["id"] == again.pending["id"]
            self.ids[mark] = first.pending["id"]
            self._decide(self.ids[mark], mark, kind)

    def _call(self, tool, **arguments):
        def attempt():
            with suppress(httpx.TransportError, httpx.HTTPStatusError):
                told = self.random.choice(self.agents).calls(tool, **arguments)
                assert not told.failed or "database" in told.text, told
                return not told.failed and told

        return eventually(attempt, 180)


def run(clients, turns, *, meanwhile=lambda: time.sleep(0.1)):
    deadline = time.monotonic() + LONGEST_SECONDS
    with ThreadPoolExecutor(len(clients)) as pool:
        chats = [pool.submit(c.chat, -(-turns // CLIENTS), deadline) for c in clients]
        while wait(chats, timeout=0).not_done:
            meanwhile()
    for chat in chats:
        chat.result()


def killer(cluster, kills):
    """A function that kills and restarts the next of the cluster's processes, and counts that."""
    dice, victims = random.Random(SEED), []

    def kill_one():
        if not victims:
            victims.extend([*cluster.webs, cluster.redis, cluster.celery, cluster.postgres])
            dice.shuffle(victims)
        time.sleep(dice.uniform(0.1, 0.6))
        victim = victims.pop()
        victim.kill()
        kills[victim.name] += 1
        time.sleep(dice.uniform(0, 0.5))
        victim.start()
        if not any(victim in cluster.webs for victim in victims):
            cluster.revive()

    return kill_one


def footprint(cluster):
    """The web workers' megabytes and open files, and the connections to Postgres."""
    webs = [psutil.Process(web.process.pid) for web in cluster.webs]
    ((connections,),) = cluster.rows("SELECT sum(numbackends) FROM pg_stat_database")
    megabytes = sum(web.memory_info().rss for web in webs) // 2**20
    return megabytes, sum(web.num_fds() for web in webs), connections


def test_nothing_is_lost_and_no_write_is_repeated(cluster, model, backend, request):
    turns = request.config.getoption("--fault-turns")
    model.respond, backend.delay = respond, 0.03
    people = cluster.alice, cluster.approver
    editors = [McpClient(CLIENTS + n, *people) for n in range(MCP_CLIENTS)]
    clients = [*(Client(n, *people) for n in range(CLIENTS)), *editors]
    kills = Counter()

    run(clients, turns, meanwhile=killer(cluster, kills))
    cluster.revive()
    run(clients, turns // 4)
    before = footprint(cluster)
    run(clients, turns // 2)
    after = footprint(cluster)
    eventually(lambda: not cluster.rows("SELECT FROM assistant_turn WHERE state = 'running'"), 60)

    ran = [(tool, arguments) for tool, arguments in backend.ran if arguments]  # With a whole body.
    ledger = Counter(arguments["body"] for _, arguments in ran if "body" in arguments)
    accepted = [text for client in clients for text in client.accepted]
    stored = Counter(text for (text,) in cluster.rows("SELECT text FROM assistant_message"))
    calls = cluster.rows(
        "SELECT state, result, arguments::json->>'body' FROM tools_call"
        " WHERE name = 'find_invoices' AND channel = 'chat' OR arguments LIKE '%\"kim\"%'"
    )
    statuses = sum((client.statuses for client in clients), Counter())
    print(f"\n{len(accepted)} messages, {len(ledger)} writes, kills {dict(kills)}")
    print(f"calls {dict(Counter(state for state, *_ in calls))}, statuses {dict(statuses)}")
    print(f"MB, open files and connections: {before}, then {after}")
    assert len(accepted) >= turns and [text for text in accepted if stored[text] != 1] == []
    assert set(ledger.values()) == {1}
    assert set(ledger) <= set().union(*(client.approved for client in clients))
    written = {
        state: {mark for s, _, mark in calls if s == state and mark}
        for state in ("done", "unknown")
    }
    assert written["done"] <= set(ledger) <= written["done"] | written["unknown"]
    assert all(result or state == "waiting" for state, result, _ in calls)
    # An approver gets 404 for a call that its user declined, or whose confirmation was lost.
    assert set(statuses) <= {200, 404, 409, 429, 503}
    paid = {arguments["body"] for tool, arguments in ran if tool == "pay"}
    seconded = "SELECT arguments::json->>'body' FROM tools_call WHERE approver = 'approver'"
    assert paid and paid <= {mark for (mark,) in cluster.rows(seconded)}
    collected = [(editor, mark) for editor in editors for mark in editor.ids if mark in ledger]
    print(f"{len(collected)} writes came over MCP, and {len(paid)} had a second approver")
    for editor, mark in collected:
        told = editor.agents[0].collects(editor.ids[mark]).text
        assert ("receipt" if mark in written["done"] else "outcome is unknown") in told
    assert collected
    assert after[0] <= before[0] * 1.1 and after[1] <= before[1] + 40 and after[2] <= 45
