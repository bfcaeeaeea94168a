"""OpenAI's SDK reads from a real Gitea, and writes to it once a person has approved."""

from tests.assistant.completions.helpers import approval_in, ask
from tests.assistant.turns.test_gitea_writes import REPOSITORY, gitea  # noqa: F401
from tests.support.gitea import USER
from tools.models import Tool


def test_a_read_and_an_approved_write(sdk, alice, model, gitea):  # noqa: F811
    def branches():
        return {branch["name"] for branch in gitea.get(f"/repos/{USER}/depot/branches").json()}

    Tool.objects.filter(name="repoListBranches").update(read_only=True)
    commit = gitea.get(f"/repos/{USER}/depot/branches/main").json()["commit"]["id"]
    model.will_call("repoListBranches", **REPOSITORY)
    chat = ["Which branches does depot have?"]
    chat += [ask(sdk, *chat, stream=True), "Make one named fix"]
    assert commit in model.requests[-1].results[0]

    model.will_call("repoCreateBranch", **REPOSITORY, new_branch_name="fix")
    chat += [ask(sdk, *chat), "Is it there?"]
    assert branches() == {"main"}

    alice.approves(approval_in(chat[-2]))
    ask(sdk, *chat, stream=True)

    read, written = model.requests[-1].results
    assert branches() == {"main", "fix"} and commit in read and '"fix"' in written
