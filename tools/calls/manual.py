"""An admin's own call to a tool, by the same path as a model's: permission and gate included."""

from asgiref.sync import async_to_sync
from django.db.models import QuerySet

from tools.calls import approvals, dispatch
from tools.calls.arguments import Draft
from tools.models import Call, Tool, User


def try_tool(*, tool: Tool, user: User, arguments: str) -> Call:
    draft = Draft(tool.name)
    draft.write(arguments)
    [call], tickets = dispatch.admit(
        [draft], origin=dispatch.Origin(user, channel=Call.Channel.ADMIN)
    )
    for ticket in tickets:
        _run(ticket)
    return call


def decide(*, call: Call, approve: bool) -> None:
    if not approve:
        approvals.decline(call, by=call.user)
    elif ticket := approvals.approve(call, by=call.user):
        _run(ticket)


def tries_of(*, tool: Tool, user: User) -> QuerySet[Call]:
    """The user's "Try it" calls to the tool. A chat's calls must be decided in their chat."""
    return Call.objects.filter(name=tool.name, user=user, channel=Call.Channel.ADMIN)


def _run(ticket: dispatch.Ticket) -> None:
    try:
        dispatch.record(ticket.call, async_to_sync(dispatch.run)(ticket))
    finally:  # Closing the page cancels the run.
        dispatch.abandon(Call.objects.filter(pk=ticket.call.pk), why="The call was interrupted.")
