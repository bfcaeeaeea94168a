"""Running several calls: reads in parallel, and writes one at a time in the order shown."""

import asyncio
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Case, When
from django.db.models.functions import Now

from tools import db
from tools.calls import look_ups, outcomes
from tools.calls.arguments import Rejected
from tools.calls.gate import Ticket
from tools.calls.run import QUEUE_SECONDS, Caller, checked_again, run_call
from tools.models import Call


async def run_calls(
    tickets: Sequence[Ticket], caller: Caller, *, go_on: bool = False, after: Sequence[Call] = ()
) -> None:
    """Run the reads in parallel, and the writes one at a time in the order given.

    Unless `go_on`, a write waits for approval again if an earlier one has not succeeded. That may
    be one of these or one of `after`: other approved calls, which may still be running.
    """
    reads = [run_call(ticket, caller) for ticket in tickets if ticket.call.read_only]
    writes = [ticket for ticket in tickets if not ticket.call.read_only]
    in_order = _run_in_order(writes, caller, go_on=go_on, after=after)
    # One that can't be recorded must not cut the others short.
    for outcome in await asyncio.gather(*reads, in_order, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def _run_in_order(
    writes: Sequence[Ticket], caller: Caller, *, go_on: bool, after: Sequence[Call]
) -> None:
    stop, ours = caller.cancellation, set[look_ups.Field]()
    await _wait_for(after if writes else (), caller)
    failed = [c for c in after if not c.read_only and c.state != Call.State.DONE]
    has_failed = False
    for place, ticket in enumerate(writes):
        call = ticket.call
        has_failed |= any(earlier.created < call.created for earlier in failed)
        if has_failed and not (go_on or stop.requested):
            return await _pause(writes[place:], caller, why=Call.Pause.EARLIER)
        if not stop.requested and await look_ups.has_changed(call, ticket.finished.tool, ours):
            await _pause([ticket], caller, why=Call.Pause.CHANGED)
        else:
            await run_call(ticket, caller)
        has_failed |= call.state != Call.State.DONE


def writes_under_way(calls: Sequence[Call]) -> list[Call]:
    """The writes that are running or queued in these calls' workspaces."""
    workspaces = {call.workspace_id for call in calls}
    running = Call.objects.filter(workspace__in=workspaces, state=Call.State.RUNNING)
    return list(running.filter(read_only=False).only("workspace", "state", "read_only", "created"))


async def _wait_for(others: Sequence[Call], caller: Caller) -> None:
    """Poll the database until none of the `others` is running, or the caller is stopped."""

    while any(c.state == Call.State.RUNNING for c in others) and not caller.cancellation.requested:
        await asyncio.sleep(QUEUE_SECONDS)
        await db.run_with_retries(outcomes.reload, others)


async def _pause(tickets: Sequence[Ticket], caller: Caller, *, why: Call.Pause) -> None:
    """Put approved, unsent writes back to waiting for approval, and tell the caller."""
    if tickets:
        await db.run_with_retries(_wait_again, tickets, why)
    for ticket in tickets:
        caller.on_change(ticket.call)


@transaction.atomic
def _wait_again(tickets: Sequence[Ticket], why: Call.Pause) -> None:
    """Put approved writes that were not sent back to waiting. Withdraw any that can't run now."""
    rows = Call.objects.filter(pk__in=[ticket.call.pk for ticket in tickets])
    for ticket in tickets:
        if isinstance(finished := checked_again(ticket), Rejected):
            outcomes.withdraw(rows.filter(pk=ticket.call.pk), why=db.storable(finished.reason))
    rows.filter(state=Call.State.RUNNING, sent_at=None).update(
        state=Call.State.WAITING,
        paused=why,
        approver="",
        allowance="",
        allowance_id=None,
        decided_at=None,
        run_by=None,
        notify_at=Case(When(confirmed_at__isnull=False, then=Now())),
    )
    outcomes.reload([ticket.call for ticket in tickets])
