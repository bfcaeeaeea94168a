"""The input tokens of a job that is done with `run_code`, and what a run takes.

Usage: python -m benchmarks.results tokens
       python -m benchmarks.results sandbox [TOOLCRIB]

Gitea and Toolcrib are real. The model is scripted, so this measures what working with code costs,
and not whether a model finds it. Tokens are estimated from the whole of each request.
"""

import json
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.assistant.embedded.installation import MANAGE, Installation
from tests.support import gitea
from tests.support.backend import Backend
from tests.support.chat import Person, eventually
from tests.support.desk import DESK
from tests.support.model import Script, ScriptedModel
from tools.schemas.spec import estimate_tokens
from tools.text import compact

QUESTION = f"List the issues in kim's repos {', '.join(gitea.REPOSITORIES)} and total them by label"
TOTAL_TABLE = """
import csv
totals = {}
for row in csv.DictReader(file_1.splitlines()):
    totals[row["region"]] = totals.get(row["region"], 0) + int(row["amount"])
print(totals)
"""


@contextmanager
def running(program, model):
    """Gives the installation and a user, who has the starter tools and those granted to "all"."""
    environment = {
        "TOOLCRIB_MODELS": "openai-chat:scripted",
        "TOOLCRIB_PROFILE_MODEL": "off",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "scripted",
    }
    with TemporaryDirectory() as folder:
        site = Installation(Path(folder), program=program, **environment)
        try:
            started = time.monotonic()
            site.up()
            site.wait_for(site.is_ready)
            print(f"The first start, in an empty home: {time.monotonic() - started:.1f} s")
            added = site.run("add_user", "kim", "--group", "all", "--group", "starter")
            yield site, Person(site.http.base_url, added.stdout.split()[-1])
        finally:
            site.stop()


def tokens():
    assert gitea.is_installed()
    one_issue = {"owner": gitea.USER, "repo": "depot", "limit": 1}
    look = [("issueListIssues", [json.dumps(one_issue)])]
    code = [("run_code", [json.dumps({"code": gitea.TOTAL_BY_LABEL})])]
    ways = {"A look at one issue, then code": [look, code], "Code at once": [code]}
    with (
        gitea.running_gitea() as api,
        ScriptedModel() as model,
        running(MANAGE, model) as (site, kim),
    ):
        expected = str(gitea.add_issues(api, private=False))
        pages = (
            api.get(f"/repos/{gitea.USER}/{name}/issues?limit=50&page={page}").text
            for name, page in product(gitea.REPOSITORIES, (1, 2))
        )
        print(f"The issues, as Gitea gives them: {sum(map(estimate_tokens, pages)):,} tokens")
        document = api.base_url.copy_with(path="/swagger.v1.json")
        options = ("--source", "gitea", "--grant", "all", "--trust-hints")
        site.run("import_tools", document, *options).check_returncode()
        for way, rounds in ways.items():
            model.reset()
            model.will(*(Script(calls=calls) for calls in rounds))
            kim.says(QUESTION)
            assert model.requests[-1].results[-1].splitlines()[0] == expected
            sent = sum(estimate_tokens(compact(each.body)) for each in model.requests)
            print(f"{way}: {len(model.requests)} requests, {sent:,} tokens")


def sandbox(program=None):
    """Print the CPU time and memory of the sandbox's processes at the end of three jobs."""
    lines = (f"{n},{'NESW'[n % 4]},2026-03-{n % 28 + 1:02},{n % 997}" for n in range(200_000))
    table = "\n".join(["id,region,day,amount", *lines]).encode()
    rows = [{"id": n, "due": n % 997 / 4, "note": "x" * 160} for n in range(200_000)]
    jobs = {
        "A trivial run": ("print(6 * 7)", "42"),
        "200,000 rows": (TOTAL_TABLE, str(sum(n % 997 for n in range(1, 200_000, 4)))),
        "A 40 MB result": (
            "print(sum(r['due'] for r in result_1))",
            str(sum(r["due"] for r in rows)),
        ),
    }
    with (
        ScriptedModel() as model,
        Backend() as backend,
        running([program] if program else MANAGE, model) as (site, kim),
    ):
        (listing := site.log.with_name("desk.json")).write_text(json.dumps({"tools": DESK}))
        options = ("--source", "desk", "--grant", "all", "--trust-hints", "--base-url", backend.url)
        site.run("import_tools", listing, *options).check_returncode()
        backend.body = rows
        model.will_call("find_invoices", client="Acme")
        chat = kim.says("Find", files=[("sales.csv", table)]).conversation
        worker = psutil.Process(site.children["web-1"])

        def measured(code, expected):
            """Run the code, and measure while a last call of a tool keeps its process alive."""
            backend.reset()
            before, _ = usage_below(worker)
            model.will_call("run_code", code=f"{code}\ncall('find_invoices', {{'client': 'A'}})")
            with ExitStack() as held:
                held.enter_context(backend.held())
                with kim.starts("Work it out", to=chat) as turn:
                    eventually(lambda: backend.hits, seconds=300)
                    after, megabytes = usage_below(worker)
                    held.close()
                    assert expected in turn.listen().custom("call")[-1]["result"]
            return after - before, megabytes

        started = time.monotonic()
        measured("print(1)", "1")
        print(f"The first run, with any build of the sandbox: {time.monotonic() - started:.1f} s")
        for title, job in jobs.items():
            cpu, memory = zip(*(measured(*job) for _ in range(5)), strict=True)
            print(f"{title}: {median(cpu):,.0f} ms of CPU, {median(memory):.0f} MB")
        print(f"Between runs: {usage_below(worker)[1]:.0f} MB")


def usage_below(process):
    """Milliseconds of CPU and megabytes (PSS) of a process's live descendants, on Linux."""
    below = process.children(recursive=True)
    threads = [
        file for each in below for file in Path(f"/proc/{each.pid}").glob("task/*/schedstat")
    ]
    nanoseconds = sum(int(file.read_text().split()[0]) for file in threads)
    return nanoseconds / 1e6, sum(each.memory_full_info().pss for each in below) / 1e6


if __name__ == "__main__":
    {"tokens": tokens, "sandbox": sandbox}[sys.argv[1]](*sys.argv[2:])
