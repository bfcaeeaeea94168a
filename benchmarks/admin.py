"""How long the admin's pages take with many tools, users and logged calls.

Usage: python -m benchmarks.admin CATALOGUE [--tools 5000] [--users 10000] [--calls 1000000]

CATALOGUE is an MCP tools/list file, whose tools are repeated. Requests go through Django's whole
stack in this process, against a Postgres of its own. All calls are recent and a few tools take
most of them, the busiest being on the first page: the worst case for the list of tools.
"""

import argparse
import asyncio
import json
import os
import statistics
import tempfile
import time
from itertools import cycle
from pathlib import Path

import django

from assistant.embedded.home import Home
from assistant.embedded.servers import running_servers

CALLS = """
    INSERT INTO tools_call ({others}, id, created, user_id, tool_id, name, source_name,
                            workspace_id, written, arguments, result, state, milliseconds)
    SELECT {defaults}, gen_random_uuid(), now() - (%(calls)s - n) * interval '29 days' / %(calls)s,
           1 + floor(%(users)s * random() ^ 2), tool, 'tool_' || lpad((tool - 1)::text, 5, '0'),
           'source-' || (tool - 1) / 250, %(workspace)s, written, written,
           repeat(md5(n::text) || ' some Result ', 10),
           CASE WHEN random() < 0.03 THEN 'failed' ELSE 'done' END, random() * 400
    FROM (SELECT n, 1 + floor(%(tools)s * random() ^ 4)::int AS tool,
                 '{{"owner": "acme", "query": "invoice ' || n || '"}}' AS written
          FROM generate_series(1, %(calls)s) AS n) AS made
"""
PAGES = {
    "Tools": "tools/tool/",
    "Tools, page 50": "tools/tool/?p=50",
    "Tools, searched": "tools/tool/?q=pull+request",
    "Tools, by calls": "tools/tool/?o=-5",
    "Tools, by embedding state": "tools/tool/?embedding=missing",
    "A tool": "tools/tool/1/change/",
    "Try it": "tools/tool/1/try/",
    "Sources": "tools/source/",
    "A source": "tools/source/1/change/",
    "Users": "tools/user/",
    "A user who has every tool": "tools/user/1/change/",
    "Groups": "auth/group/",
    "A group that has every tool": "auth/group/1/change/",
    "Calls": "tools/call/",
    "Calls, page 1,000": "tools/call/?p=1000",
    "Calls of one user": "tools/call/?q=user:user-7",
    "Calls of the busiest tool": "tools/call/?tool=1",
    "Calls that failed": "tools/call/?state__exact=failed",
    "Calls, by a word in one user's": "tools/call/?q=user:user-7+invoice",
    "Calls, by a word that one has": "tools/call/?q=654321",
    "Calls, by a word that all have": "tools/call/?q=invoice",
    "Calls, by the name of the busiest tool": "tools/call/?q=tool:tool_00000",
    "Calls, by a word that none has": "tools/call/?q=zebra",
}


def fill(catalogue: Path, sizes: dict[str, int]) -> None:
    from django.contrib.auth.models import Group
    from django.db import connection

    from tools.models import Call, Source, Tool, User

    listed = cycle(json.loads(catalogue.read_bytes())["tools"])
    sources = Source.objects.bulk_create(
        Source(name=f"source-{n}", kind="http") for n in range(sizes["tools"] // 250 + 1)
    )
    tools = Tool.objects.bulk_create(
        Tool(
            source=sources[n // 250],
            name=f"tool_{n:05}",
            name_at_source=str(n),
            description=tool["description"],
            input_schema=tool["inputSchema"],
            as_listed=tool,
        )
        for n, tool in zip(range(sizes["tools"]), listed, strict=False)
    )
    users = User.objects.bulk_create(
        User(username=f"user-{n}", is_staff=not n, is_superuser=not n)
        for n in range(sizes["users"])
    )
    for n in range(50):  # The first has everyone and everything.
        group = Group.objects.create(name=f"group-{n}")
        group.tools.add(*(tools[n::50] if n else tools))
        group.user_set.add(*(users[n::50] if n else users))
    sizes = sizes | {"workspace": users[0].workspaces.create().pk}
    given = CALLS.partition(")")[0]
    others = {
        field.column: field.get_db_prep_value(field.get_default(), connection)
        for field in Call._meta.concrete_fields
        if not field.null and f" {field.column}," not in given
    } | {"indexed": True}  # As Celery would have.
    marks = ", ".join(f"%({column})s" for column in others)
    with connection.cursor() as cursor:
        cursor.execute(CALLS.format(others=", ".join(others), defaults=marks), sizes | others)
        cursor.execute("VACUUM ANALYZE")  # As autovacuum would have, over a month.


def measure(repeats: int) -> None:
    from django.test import Client

    from tools.models import User

    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.get(pk=1))
    print(f"| Page | Median of {repeats} |\n|---|--:|")
    for name, path in PAGES.items():
        times = []
        for _ in range(1 + repeats):
            began = time.perf_counter()
            assert client.get(f"/admin/{path}").status_code == 200, path
            times.append(time.perf_counter() - began)
        print(f"| {name} | {statistics.median(times[1:]) * 1000:,.0f} ms |", flush=True)

    began = time.perf_counter()
    everything = {"action": "disable", "select_across": 1, "_selected_action": 1}
    assert client.post("/admin/tools/tool/", everything).status_code == 302
    print(f"| Disabling every tool, once | {time.perf_counter() - began:.1f} s |")
    began = time.perf_counter()
    rows = asyncio.run(count_rows(client.get("/admin/tools/call/export/?tool=1")))
    print(f"| Exporting {rows:,} calls, once | {time.perf_counter() - began:.1f} s |")


async def count_rows(response) -> int:
    return sum([chunk.count(b"\n") async for chunk in response]) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    sizes = {"tools": 5000, "users": 10_000, "calls": 1_000_000}
    for name, default in (sizes | {"repeats": 5}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TOOLCRIB_HOME=home, DATABASE_URL="", REDIS_URL="")
        os.environ["DJANGO_SETTINGS_MODULE"] = "assistant.site.settings"
        with running_servers(Home(home)):
            django.setup()
            from assistant.operations.preparation import migrate

            migrate()
            fill(options.catalogue, {name: getattr(options, name) for name in sizes})
            measure(options.repeats)


if __name__ == "__main__":
    main()
