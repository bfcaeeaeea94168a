"""Plans, allowances and undo while processes are killed at random."""

import json
import re
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx

from tests.faults.test_chaos import CLIENTS, Client, killer, run
from tests.support.chat import eventually
from tests.support.model import Script
from tests.support.shop import PATHS, Shop

SIZE = 3  # The writes in a batch. Batch n writes to the orders from n * SIZE.
PLAN = "for n in {}: propose('edit_order', dict(store='north', order=n, status='packed'))"
ALLOWANCE = {"name": "notes", "tools": ["note"], "per_day": 100_000}
_numbers = count(1)


def orders_of(batch):
    return range(batch * SIZE, (batch + 1) * SIZE)


def respond(request):
    last = request.body["messages"][-1]
    if last["role"] != "user":
        return Script(text="Done.")
    kind, batch = re.findall(r"(plan|note) (\d+)", str(last["content"]))[-1]
    if kind == "plan":
        return Script(
            calls=[("run_code", [json.dumps({"code": PLAN.format(orders_of(int(batch)))})])]
        )
    notes = ({"store": "north", "order": n, "status": "seen"} for n in orders_of(int(batch)))
    return Script(calls=[("note", [json.dumps(note)]) for note in notes])


class BatchClient(Client):
    """Makes plans and undoes them, or makes allowed writes. It repeats each click."""

    def chat(self, turns, deadline):
        goal = len(self.accepted) + turns
        while len(self.accepted) < goal and time.monotonic() < deadline:
            batch, kind = next(_numbers), self.random.choice(["plan", "note"])
            turn = self._hear(self._anywhere().starts(f"{kind} {batch}"))
            if not turn or not turn.events:
                time.sleep(0.1)
                continue
            self.accepted.append(batch)
            if kind == "plan" and turn.approvals:
                with suppress(httpx.HTTPError, KeyError, AssertionError):
                    self._approve_and_undo(batch, turn.approvals)

    def _approve_and_undo(self, batch, ids):
        eventually(
            lambda: self._anywhere().http.get(f"/api/approvals/{ids[-1]}/").json()["effect"], 5
        )
        self.approved.add(batch)
        self._approve(ids)
        for _ in range(2):
            self._approve(self._anywhere().http.post("/api/undo/", json={"ids": ids}).json()["ids"])

    def _approve(self, ids):
        for _ in range(2):
            body = {"ids": ids, "approve": True}
            self._hear(self._anywhere().opens("POST", "/api/approvals/", json=body))


def test_no_write_is_repeated_or_out_of_order(cluster, model, backend, request):
    turns, shop = request.config.getoption("--fault-turns") // 2, Shop(None, model)
    shop.orders |= {n: {"id": n, "title": "Lamps", "status": "new"} for n in range(1, 100_000)}
    model.respond, backend.respond, backend.delay = respond, shop.answer, 0.02
    document, site = cluster.home.path / "shop.json", cluster.home.path / "shop.yaml"
    document.write_text(json.dumps({"openapi": "3.0.3", "paths": PATHS}))
    options = ("--base-url", backend.url, "--grant", "desk", "--trust-hints")
    cluster.command("import_tools", document, "--source", "shop", *options)
    limits = {"store": {"const": "north"}, "order": {}, "status": {"const": "seen"}}
    site.write_text(json.dumps({"allowances": [ALLOWANCE | {"arguments": limits}]}))
    cluster.command("apply", site)
    people = cluster.person("packer")
    clients, kills = [BatchClient(n, people, None) for n in range(CLIENTS)], Counter()

    run(clients, turns // 3)
    run(clients, turns, meanwhile=killer(cluster, kills))
    cluster.revive()
    eventually(lambda: not cluster.rows("SELECT FROM tools_call WHERE state = 'running'"), 90)

    sent = [(order, given["status"]) for order, given in shop.writes]
    print(f"\nwrites {dict(Counter(status for _, status in sent))}, kills {dict(kills)}")
    assert len(sent) == len(set(sent)) and {status for _, status in sent} == {
        "packed",
        "new",
        "seen",
    }
    approved = set().union(*(client.approved for client in clients))
    for batch in {order // SIZE for order, _ in sent}:
        own = [write for write in sent if write[0] // SIZE == batch]
        notes = [(n, "seen") for n in orders_of(batch)]
        plan = [(n, "packed") for n in orders_of(batch)]
        undo = [(n, "new") for n in reversed(orders_of(batch))]
        assert own == (plan + undo if batch in approved else notes)[: len(own)]
