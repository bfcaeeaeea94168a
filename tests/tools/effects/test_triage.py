"""Triaging 60 issues on a real Gitea as one plan, and undoing it."""

import json
import os

import pytest

from selection.refresh import embed_pending
from tests.support.chat import eventually
from tests.support.gitea import USER, is_installed, running_gitea
from tests.tools.credentials.helpers import enter
from tests.tools.sources.helpers import import_command
from tools.models import Source
from tools.text import compact

TRIAGE = f"""
here = {{"owner": "{USER}", "repo": "depot"}}
labels = {{label["name"]: label["id"] for label in call("issueListLabels", here)}}
for page in (1, 2):
    for issue in call("issueListIssues", here | {{"limit": 50, "page": page}}):
        one = here | {{"index": issue["number"]}}
        kind = "bug" if "late" in issue["title"] else "question"
        propose("issueAddLabel", one | {{"labels": [labels[kind]]}})
        if "old" in issue["title"]:
            propose("issueEditIssue", one | {{"state": "closed", "assignees": ["lee"]}})
"""


def fill(api):
    """Make a repository of 60 issues, and return each one's title by its number."""
    api.post("/user/repos", json={"name": "depot"}).raise_for_status()
    path = f"/repos/{USER}/depot"
    api.put(f"{path}/collaborators/lee", json={"permission": "write"}).raise_for_status()
    for name in ("bug", "question"):
        api.post(f"{path}/labels", json={"name": name, "color": "#336699"})
    titles = {n: f"Crate {n} is {('late', 'where?', 'an old one')[n % 3]}" for n in range(1, 61)}
    for title in titles.values():
        issue = {"title": title, "body": "It left the depot. " * 20, "assignees": [USER]}
        api.post(f"{path}/issues", json=issue).raise_for_status()
    return titles


@pytest.fixture
def gitea(alice):
    if not is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Gitea could not be installed.")
    with running_gitea(others=["lee"]) as api:
        document = str(api.base_url.copy_with(path="/swagger.v1.json"))
        import_command(document, "--source", "gitea", "--grant", "desk", "--trust-hints")
        secret = api.headers["Authorization"].split()[-1]
        enter(Source.objects.get(name="gitea"), kind="bearer", secret=secret)
        embed_pending()
        yield api


def test_every_row_is_named_the_model_reads_little_and_the_edits_are_undone(alice, model, gitea):
    def approve(ids):
        return alice.hears("POST", "/api/approvals/", json={"ids": ids, "approve": True})

    def described():
        rows = alice.http.get("/api/approvals/").json()["results"]
        return all(row["effect"] for row in rows) and rows

    def closed():
        return gitea.get(f"/repos/{USER}/depot/issues", params={"state": "closed"}).json()

    titles = fill(gitea)
    model.will_call("find_tools", names=["issueListLabels", "issueAddLabel", "issueEditIssue"])
    model.will_call("run_code", code=TRIAGE)
    asked = alice.says("Triage the depot's issues: label each, and close the old ones for lee")

    rows = eventually(described, 120)
    done = approve(asked.approvals)

    assert len(rows) == 80 and done.text == "Done." and len(closed()) == 20
    for row in rows:
        title, effect = titles[json.loads(row["arguments_text"])["index"]], row["effect"]
        names = [value["name"] for value in effect["values"] if "labels" in value["pointer"]]
        assert effect["target"] == title
        if row["name"] == "issueAddLabel":
            assert names == ["bug" if "late" in title else "question"]
        else:
            assert effect["before"] == {"state": "open", "assignees": [USER]}
    tokens = sum(len(compact(request.body)) for request in model.requests) // 4  # An estimate.
    print(f"\n{tokens:,} input tokens")
    assert tokens < 20_000

    edits = [row["id"] for row in rows if row["name"] == "issueEditIssue"]
    approve(alice.http.post("/api/undo/", json={"ids": edits}).json()["ids"])

    issue = gitea.get(f"/repos/{USER}/depot/issues/2").json()
    assert closed() == [] and [who["login"] for who in issue["assignees"]] == [USER]
