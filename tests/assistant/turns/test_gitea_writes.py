"""Writes that depend on each other, approved together, against a real Gitea."""

import base64
import json
import os

import pytest

from tests.assistant.turns.test_order import approves_all
from tests.support.gitea import USER, is_installed, running_gitea
from tests.support.model import Script
from tests.tools.credentials.helpers import enter
from tests.tools.sources.helpers import import_command
from tools.models import Source

REPOSITORY = {"owner": USER, "repo": "depot"}


@pytest.fixture
def gitea(alice):
    if not is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Gitea could not be installed.")
    with running_gitea() as api:
        api.post("/user/repos", json={"name": "depot", "auto_init": True}).raise_for_status()
        document = api.base_url.copy_with(path="/swagger.v1.json")
        import_command(str(document), "--source", "gitea", "--tag", "repository", "--grant", "desk")
        secret = api.headers["Authorization"].split()[-1]
        enter(Source.objects.get(name="gitea"), kind="bearer", secret=secret)
        yield api


def commit(name, branch):
    content = base64.b64encode(name.encode()).decode()
    return "repoCreateFile", {"filepath": name, "branch": branch, "content": content}


def test_a_branch_a_commit_and_a_pull_request_and_then_13_commits(alice, model, gitea):
    def outcomes(*calls):
        model.will(Script(calls=[(name, [json.dumps(REPOSITORY | rest)]) for name, rest in calls]))
        asked = alice.says("Make these changes")
        approves_all(alice, asked.approvals)
        return [call["state"] for call in alice.calls_in(asked.conversation)]

    first = outcomes(
        ("repoCreateBranch", {"new_branch_name": "fix"}),
        commit("fix.txt", "fix"),
        ("repoCreatePullRequest", {"head": "fix", "base": "main", "title": "Fix"}),
    )
    names = [f"crate-{n}.txt" for n in range(13)]
    second = outcomes(*(commit(name, "main") for name in names))

    assert (first, second) == (["done"] * 3, ["done"] * 13)
    [changed] = gitea.get(f"/repos/{USER}/depot/pulls/1/files").json()
    commits = gitea.get(f"/repos/{USER}/depot/commits", params={"limit": 13}).json()
    assert changed["filename"] == "fix.txt"
    assert [one["files"][0]["filename"] for one in reversed(commits)] == names
