"""Long lists and files, against a real Gitea and its own OpenAPI document."""

import json
import os

import pytest

from selection.refresh import embed_pending
from tests.support.gitea import TOTAL_BY_LABEL, USER, add_issues, is_installed, running_gitea
from tests.tools.credentials.helpers import enter
from tests.tools.sources.helpers import import_command
from tools.models import Source
from tools.results import storage

REPOSITORY = {"owner": USER, "repo": "depot"}


@pytest.fixture(scope="module")
def gitea():
    if not is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Gitea could not be installed.")
    with running_gitea() as api:
        api.totals = add_issues(api, private=True)
        yield api


@pytest.fixture
def kim(alice, gitea, tmp_path):
    """Alice, with Gitea's tools. Its document omits the address that downloads an attachment."""
    root = str(gitea.base_url.copy_with(path="/"))
    download = {"/attachments/{uuid}": {"get": {"operationId": "downloadAttachment"}}}
    (tmp_path / "files.json").write_text(json.dumps({"openapi": "3.0.3", "paths": download}))
    options = ("--grant", "desk", "--trust-hints")
    import_command(f"{root}swagger.v1.json", "--source", "gitea", "--tag", "issue", *options)
    import_command(tmp_path / "files.json", "--source", "files", "--base-url", root, *options)
    for source in Source.objects.filter(name__in=["gitea", "files"]):
        enter(source, kind="bearer", secret=gitea.headers["Authorization"].split()[-1])
    embed_pending()
    return alice


def test_a_page_of_issues_is_kept_whole_and_says_that_there_are_more(kim, model):
    model.will_call("issueListIssues", **REPOSITORY, limit=50)

    turn = kim.says("List the issues")

    [preview] = model.requests[-1].results
    assert "50 items" in preview and "X-Total-Count: 60" in preview and 'rel="next"' in preview
    assert len(preview) < 5000
    item = storage.find(turn.conversation, ["result_1"])["result_1"]
    assert len(json.loads(storage.read_bytes(item))) == 50


def test_code_totals_240_issues_by_label_across_four_repositories(kim, model, gitea):
    model.will_call("run_code", code=TOTAL_BY_LABEL)

    turn = kim.says("Total the issues by label")

    [result] = model.requests[-1].results
    assert result.splitlines()[0] == str(gitea.totals) and len(result) < 1000
    assert [call["state"] for call in turn.custom("call")[-1]["calls"]] == ["done"] * 8


def test_an_attachment_is_uploaded_and_downloaded_again_byte_for_byte(kim, model, gitea):
    table = ("Renée;Malmö;12,50 €\r\n" * 20_000).encode("cp1252")
    model.will_call("issueCreateIssueAttachment", **REPOSITORY, index=1, attachment="file_1")
    turn = kim.says("Attach this to issue 1", files=[("Köln totals.csv", table)])
    kim.approves(turn.approvals[0])
    [uploaded] = gitea.get(f"/repos/{USER}/depot/issues/1/assets").json()
    model.will_call("downloadAttachment", uuid=uploaded["uuid"])

    fetched = kim.says("Download it", to=turn.conversation)

    [file] = fetched.custom("call")[-1]["files"]
    assert (file["handle"], file["name"]) == ("file_2", "Köln totals.csv")
    assert kim.http.get(f"/api/attachments/{file['id']}/").content == table
