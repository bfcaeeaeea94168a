"""The admin's "Try it": a person's own call to a tool, through the same gate as a model's."""

from asgiref.sync import async_to_sync
from django.db.models import QuerySet

from tools import budgets
from tools.calls import approvals, gate
from tools.calls.arguments import Draft
from tools.calls.batches import run_calls
from tools.calls.run import Caller
from tools.models import Call, Channel, Tool, User, Workspace


def try_tool(*, tool: Tool, user: User, arguments: str) -> Call:
    """Create an admin's test call, and run it unless it needs approval. May raise `OverLimit`."""
    budgets.check(user.pk)
    workspace, _ = Workspace.objects.get_or_create(user=user, channel=Channel.ADMIN)
    draft = Draft(tool.name)
    draft.write(arguments)
    [call], tickets = gate.judge([draft], origin=gate.Origin(workspace))
    call.save(force_insert=True)
    async_to_sync(run_calls)(tickets, Caller())
    return call


def decide(*, call: Call, approve: bool) -> None:
    """Approve and run, or decline, an admin's waiting test call. May raise `OverLimit`."""
    if not approve:
        return approvals.decline(call, by=call.user)
    budgets.check(call.user_id)
    if ticket := approvals.approve(call, by=call.user):
        async_to_sync(run_calls)([ticket], Caller())


def tries_of(*, tool: Tool, user: User) -> QuerySet[Call]:
    """The test calls that the user has made to the tool from the admin's "Try it" form."""
    calls = Call.objects.filter(name=tool.name, user=user, channel=Channel.ADMIN)
    return calls.select_related("user", "workspace")
