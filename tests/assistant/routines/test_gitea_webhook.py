"""A real Gitea's own signed webhook starts a routine that triages the new issue."""

import json
import os

import pytest

from tests.assistant.routines.helpers import Made
from tests.support.chat import eventually
from tests.support.gitea import USER, is_installed, running_gitea
from tests.support.model import Script
from tests.tools.credentials.helpers import enter
from tests.tools.sources.helpers import import_command
from tools.models import Source

DEPOT = f"/repos/{USER}/depot"


@pytest.fixture
def gitea(alice):
    if not is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Gitea could not be installed.")
    with running_gitea() as api:
        api.post("/user/repos", json={"name": "depot"}).raise_for_status()
        document = api.base_url.copy_with(path="/swagger.v1.json")
        options = ("--source", "gitea", "--tag", "issue", "--grant", "desk", "--trust-hints")
        import_command(str(document), *options)
        secret = api.headers["Authorization"].split()[-1]
        enter(Source.objects.get(name="gitea"), kind="bearer", secret=secret)
        yield api


def test_a_new_issue_is_labelled_within_an_allowance_and_closing_it_waits(alice, model, gitea):
    label = gitea.post(f"{DEPOT}/labels", json={"name": "bug", "color": "#336699"}).json()["id"]
    limits = {"owner": {"const": USER}, "repo": {"const": "depot"}, "index": {}, "labels": {}}
    allow = [{"tools": ["issueAddLabel"], "arguments": limits}]
    routine = Made(alice, on_webhook=True, hook_secret="sesame", allow=allow)
    config = {"url": routine.hook, "content_type": "json", "secret": "sesame"}
    hook = {"type": "gitea", "active": True, "events": ["issues_only"], "config": config}
    gitea.post(f"{DEPOT}/hooks", json=hook).raise_for_status()
    issue = {"owner": USER, "repo": "depot", "index": 1}
    for name, rest in [
        ("issueAddLabel", {"labels": [label]}),
        ("issueEditIssue", {"state": "closed"}),
    ]:
        model.will(Script(calls=[(name, [json.dumps(issue | rest)])]))

    gitea.post(f"{DEPOT}/issues", json={"title": "Crate 5551 is late"}).raise_for_status()

    eventually(routine.runs, 60)
    assert routine.settle() == ["waiting"] and "Crate 5551" in str(model.requests[0].body)
    now = gitea.get(f"{DEPOT}/issues/1").json()
    assert ([one["name"] for one in now["labels"]], now["state"]) == (["bug"], "open")
    [waiting] = alice.http.get("/api/approvals/").json()["results"]
    assert waiting["name"] == "issueEditIssue"
    alice.approves(waiting["id"])
    assert gitea.get(f"{DEPOT}/issues/1").json()["state"] == "closed"
