"""What `run_code` saves: input tokens against release 0.1.0, and the time to total a table.

Usage: python -m benchmarks.results tokens RELEASED_TOOLCRIB
       python -m benchmarks.results table

Gitea and Toolcrib are real. The model is scripted, so this measures what each way of working costs,
and not whether a model finds it. Tokens are estimated from the whole of each request.
"""

import json
import re
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.assistant.embedded.installation import MANAGE, Installation
from tests.support import gitea
from tests.support.chat import Person
from tests.support.model import Script, ScriptedModel
from tools.schemas.spec import estimate_tokens
from tools.text import compact

QUESTION = f"List the issues in kim's repos {', '.join(gitea.REPOSITORIES)} and total them by label"
PAGE = 20  # Release 0.1.0 cuts a result at 50,000 characters, and so a page of 30.
TOTAL_TABLE = """
import csv
totals = {}
for row in csv.DictReader(file_1.splitlines()):
    totals[row["region"]] = totals.get(row["region"], 0) + int(row["amount"])
totals
"""


@contextmanager
def running(program, model):
    """Gives the installation and a user, who has the starter tools and those granted to "all"."""
    environment = {
        "TOOLCRIB_MODELS": "openai-chat:scripted",
        "TOOLCRIB_CONTEXT_TOKENS": "1000000",  # So that neither side leaves a page out.
        "TOOLCRIB_PROFILE_MODEL": "off",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "scripted",
    }
    with TemporaryDirectory() as folder:
        site = Installation(Path(folder), program=program, **environment)
        try:
            site.up()
            added = site.run("add_user", "kim", "--group", "all", "--group", "starter")
            yield site, Person(site.http.base_url, added.stdout.split()[-1])
        finally:
            site.stop()


def page(repo, number, limit=PAGE):
    wanted = {"owner": gitea.USER, "repo": repo, "limit": limit, "page": number}
    return ("issueListIssues", [json.dumps(wanted)])


def by_hand():
    """Each way's calls, round by round. With no headers, only an empty page shows the end."""
    repos = gitea.REPOSITORIES
    return {
        "a page a round": [[page(repo, n)] for repo in repos for n in (1, 2, 3, 4)],
        "four repositories at once": [[page(repo, n) for repo in repos] for n in (1, 2, 3, 4)],
        "every page at once, by luck": [[page(repo, n) for repo in repos for n in (1, 2, 3, 4)]],
    }


def with_code():
    code = [("run_code", [json.dumps({"code": gitea.TOTAL_BY_LABEL})])]
    return {"a look at one issue, then code": [[page("depot", 1, 1)], code], "code at once": [code]}


def totals_in_pages(results):
    issues = (issue for result in results for issue in json.loads(result))
    return str(dict(sorted(Counter(x["name"] for one in issues for x in one["labels"]).items())))


def totals_from_code(results):
    return results[-1].splitlines()[0]


def tokens(released):
    assert gitea.is_installed()
    sides = [
        ("0.1.0", [released], by_hand(), totals_in_pages),
        ("now", MANAGE, with_code(), totals_from_code),
    ]
    with gitea.running_gitea() as api, ScriptedModel() as model:
        expected = str(gitea.add_issues(api, private=False))
        document = api.base_url.copy_with(path="/swagger.v1.json")
        for release, program, ways, totals_in in sides:
            with running(program, model) as (site, kim):
                options = ("--source", "gitea", "--grant", "all", "--trust-hints")
                site.run("import_tools", document, *options).check_returncode()
                for way, rounds in ways.items():
                    model.reset()
                    model.will(*(Script(calls=calls) for calls in rounds))
                    [card] = kim.says(QUESTION).custom("selection")
                    assert totals_in(model.requests[-1].results) == expected
                    sent = sum(estimate_tokens(compact(each.body)) for each in model.requests)
                    offered = "issueListIssues" in model.requests[0].tool_names
                    print(
                        f"{release}, {way}: {len(model.requests)} requests, {sent:,} tokens",
                        f"({card['sent']} of {card['permitted']} tools; its own: {offered})",
                    )


def table():
    with ScriptedModel() as model, running(MANAGE, model) as (_, kim):
        for count in (20_000, 200_000):
            rows = (f"{n},{'NESW'[n % 4]},2026-03-{n % 28 + 1:02},{n % 997}" for n in range(count))
            data = "\n".join(["id,region,day,amount", *rows]).encode()
            east = sum(n % 997 for n in range(1, count, 4))
            turns, runs = [], []
            for _ in range(5):
                model.will_call("run_code", code=TOTAL_TABLE)
                started = time.monotonic()
                call = kim.says("Total by region", files=[("sales.csv", data)]).custom("call")[-1]
                turns.append(time.monotonic() - started)
                runs.append(call["milliseconds"] / 1000)
                assert re.search(rf"'E': {east}\b", call["result"]), call["result"]
            print(
                f"{count:,} rows, {len(data):,} bytes: the code takes {median(runs):.2f} s,",
                f"the turn with its upload {median(turns):.2f} s (at most {max(turns):.2f} s)",
            )


if __name__ == "__main__":
    {"tokens": tokens, "table": table}[sys.argv[1]](*sys.argv[2:])
