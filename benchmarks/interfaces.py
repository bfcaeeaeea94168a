"""Each way into a turn, and each read, on a usual installation and on one ten times its size.

Usage: python -m benchmarks.interfaces CATALOGUE

CATALOGUE is an MCP tools/list file, whose tools are repeated. Requests go over HTTP to real
processes. The model and the tools answer at once, from this process, and their time is included.
"""

import json
import os
import tempfile
import time
from argparse import ArgumentParser
from itertools import count, cycle
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.rules import write_site
from tests.support.agent import agent_of
from tests.support.backend import Backend
from tests.support.cluster import running_cluster
from tests.support.desk import DESK
from tests.support.model import ScriptedModel

USUAL = {"tools": 1_000, "users": 1_000, "messages": 200, "calls": 100_000}
WIRES = ["openai-chat", "anthropic", "openai-responses"]
NOTE = [("note.txt", b"Invoice 12 is overdue.\n" * 40)]
COPIES = """
    INSERT INTO {table} SELECT made.* FROM {table} AS one, generate_series(1, {count}) AS n,
        jsonb_populate_record(one, jsonb_build_object({new})) AS made
    WHERE one.id = (SELECT id FROM {table} LIMIT 1)
    RETURNING 1
"""
_numbers = count()


def question():
    return f"Find the open invoices of client {next(_numbers)}, and tell me what they come to."


def fill(cluster, model, backend, catalogue, size):
    """Returns the seconds that importing took, and a conversation of the wanted length."""
    copies = zip(range(size["tools"] - len(DESK)), cycle(catalogue), strict=False)
    tools = [tool | {"name": f"{tool['name'][:50]}_{n}"} for n, tool in copies]
    started = time.monotonic()
    cluster.import_tools([*DESK, *tools], url=backend.url)
    seconds = time.monotonic() - started
    site = write_site(cluster.home.path / "site.yaml", source="desk", tools=[*DESK, *tools])
    cluster.command("apply", site)
    people, long = cluster.person("alice"), None
    for _ in range(size["messages"] // 3):
        model.reset()
        model.will_call("find_invoices", client="Acme")
        model.will_say("They come to 1,200 euros, of which 300 are overdue. " * 4)
        long = people[0].says(question(), to=long).conversation
    new = "'id', n + 100, 'username', 'user-' || n"
    cluster.rows(COPIES.format(table="tools_user", count=size["users"], new=new))
    new = "'id', md5(n::text)::uuid, 'user_id', 100 + n"
    cluster.rows(COPIES.format(table="tools_workspace", count=1000, new=new))
    new = "'id', gen_random_uuid(), 'user_id', 101 + n % 1000"
    new += ", 'workspace_id', md5((1 + n % 1000)::text)::uuid"
    cluster.rows(COPIES.format(table="tools_call", count=size["calls"], new=new))
    with psycopg.connect(cluster.home.database_url) as connection:
        connection.execute("ANALYZE")  # As Postgres would have done, had the rows come over time.
    return seconds, people, long


def cases(cluster, model, people, long):
    """For each case, what to prepare, untimed, and what to time."""
    alice, elsewhere = people
    editor = agent_of(alice.http.base_url, alice)

    def reads():
        model.will_call("find_invoices", client="Acme")

    def waits():
        model.will_call("send_mail", to="kim@example.org", body="Hi")
        return alice.says(question()).approvals[0]

    def ended():
        turn = alice.says(question())
        time.sleep(0.25)
        return turn

    def edits():
        cluster.rows("UPDATE tools_tool SET pinned = NOT pinned WHERE id = 9 RETURNING 1")

    def ag_ui(_):
        body = {"threadId": question(), "messages": [{"role": "user", "content": question()}]}
        return alice.hears("POST", "/api/ag-ui/", json=body)

    def on(wire, **options):
        return lambda _: alice.says(question(), model=f"{wire}:scripted", **options)

    def last(role):
        return next(m for m in reversed(alice.reads(long)["messages"]) if m["role"] == role)

    def edit(message):
        body = {"edits": message["id"], "text": question()}
        return alice.hears("POST", f"/api/conversations/{long}/edit/", json=body)

    def other_version():
        message = last("user")
        return next(id for id in message["versions"] if id != message["id"])

    def step(to):
        url = f"/api/conversations/{long}/branches/"
        alice.http.put(url, json={"through": to}).raise_for_status()

    def get(path):
        return lambda _: alice.http.get(path).raise_for_status()

    def read_over_mcp(_):
        assert not editor.calls("find_invoices", client=question()).failed

    def routine():
        made = alice.http.post("/api/routines/", json={"name": "Daily", "text": question()})
        return f"/api/routines/{made.raise_for_status().json()['id']}/"

    def run_routine(url):
        alice.http.post(f"{url}run/").raise_for_status()
        while alice.http.get(f"{url}runs/").json()["results"][0]["state"] != "finished":
            time.sleep(0.01)

    def share(_=None):
        made = alice.http.post(f"/api/conversations/{long}/shares/", json={})
        return made.raise_for_status().json()["id"]

    return {
        **{f"Start, with one call: {wire}": (reads, on(wire)) for wire in WIRES},
        "Start, with a file and one call": (reads, on(WIRES[0], files=NOTE)),
        "Start, with an assistant and one call": (reads, on(WIRES[0], assistant="team")),
        "AG-UI, with one call": (reads, ag_ui),
        **{f"Send to the long conversation: {wire}": (list, on(wire, to=long)) for wire in WIRES},
        "Send to it with a file": (list, on(WIRES[0], to=long, files=NOTE)),
        "Ask again in it": (list, lambda _: alice.retries(long)),
        "Edit a message in it": (lambda: last("user"), edit),
        "Step to another version": (other_version, step),
        "Start, just after a tool was edited": (edits, on(WIRES[0])),
        "Approve a write": (waits, alice.approves),
        "A read through `/mcp`": (list, read_over_mcp),
        "Run a routine now, until it has finished": (routine, run_routine),
        "Share the long conversation": (list, share),
        "Read that share": (share, lambda id: get(f"/api/shares/{id}/")(None)),
        "Replay through the other worker": (ended, lambda turn: elsewhere.resumes(turn.id)),
        "Read the long conversation": (list, get(f"/api/conversations/{long}/")),
        "Search conversations": (list, get("/api/conversations/?q=zebra")),
        "List tools": (list, get("/api/tools/")),
        "Delete a conversation": (
            ended,
            lambda turn: alice.http.delete(f"/api/conversations/{turn.conversation}/"),
        ),
        "`toolcrib add_user`": (question, lambda _: cluster.person(f"kim{next(_numbers)}")),
    }


def measure(catalogue, size):
    models = ",".join(f"{wire}:scripted" for wire in WIRES)
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, Backend() as backend:
        os.environ["ANTHROPIC_BASE_URL"] = model.url
        with running_cluster(Path(folder), model_url=model.url, MODELS=models) as cluster:
            seconds, people, long = fill(cluster, model, backend, catalogue, size)
            figures = {"Import and embed all the tools": seconds * 1000}
            for name, (prepare, act) in cases(cluster, model, people, long).items():
                times = []
                for _ in range(3 if "toolcrib" in name else 11):
                    model.reset()
                    prepared, started = prepare(), time.monotonic()
                    answer = act(prepared)
                    times.append((time.monotonic() - started) * 1000)
                    assert getattr(answer, "ending", "success") == "success", answer
                figures[name] = median(times)
    return figures


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    catalogue = json.loads(parser.parse_args().catalogue.read_text())["tools"]
    usual, large = (measure(catalogue, {k: n * x for k, n in USUAL.items()}) for x in (1, 10))
    print("| Median, ms | Usual | Ten times |\n|---|--:|--:|")
    for name in usual:
        print(f"| {name} | {usual[name]:,.0f} | {large[name]:,.0f} |")


if __name__ == "__main__":
    main()
