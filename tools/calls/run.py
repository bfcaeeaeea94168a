"""Sending the calls that the gate has cleared. Every channel goes through `run_call`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from tools import budgets, db
from tools.calls import allowances, gate, outcomes, spans
from tools.calls.arguments import FinishedCall, Rejected, check
from tools.calls.execution import Result, execute, slots
from tools.calls.gate import Ticket
from tools.calls.progress import ProgressReport
from tools.cancellation import Cancellation, Stopped, uninterrupted
from tools.errors import OverLimit
from tools.models import Call, Channel, User, Workspace
from tools.permissions import permitted_tools
from tools.results.parts import in_thread

State = Call.State
Answer = Callable[[], Awaitable[Result]]

QUEUE_SECONDS = 0.1  # How often a write looks whether another decision's writes have ended.


class NotSent(Exception):
    """Raised when a call fails its last checks before sending. Its result is already stored."""


class Caller:
    """The hooks through which the code that runs calls can stop, observe or answer them."""

    def __init__(
        self, cancellation: Cancellation | None = None, *, why_barred: Callable[[], str] = str
    ) -> None:
        self.cancellation = cancellation or Cancellation()
        self.why_barred = why_barred  # Asked as each call is sent. Any answer but "" withdraws it.

    def answer_for(self, ticket: Ticket) -> Answer | None:
        """Return a function that answers the call in place of its source, or None.

        Built-in tools and reads that were started early are answered this way. Whoever started
        such a read has paid its price.
        """
        return None

    def on_send(self, call: Call) -> None:
        """Called just before a call is sent."""

    def on_progress(self, call: Call, report: ProgressReport) -> None:
        """Called when a running call reports progress."""

    def on_change(self, call: Call) -> None:
        """Called when a call gets its result, or goes back to waiting for approval."""


async def run_call(ticket: Ticket, caller: Caller) -> Result:
    """Check the call again, pay its price, send it once, and record its result."""
    call, result = ticket.call, Result(State.CANCELLED, "")
    try:
        with _renewing_lease(call):
            result = await _send(ticket, caller)
            if result.parts and call.channel != Channel.LOOK_UP:  # Code could read what is stored.
                save = partial(outcomes.with_parts_saved, result, user_id=call.user_id)
                result = await in_thread(save, user_id=call.user_id)
        await uninterrupted(db.run_with_retries(outcomes.record, call, result))
    except NotSent:
        pass
    except Stopped:
        await db.run_with_retries(_abandon, call, why=caller.cancellation.reason)
    except asyncio.CancelledError:
        await uninterrupted(db.run(_abandon, call, why="The call was interrupted."))
        raise
    caller.on_change(call)
    return result


async def _send(ticket: Ticket, caller: Caller) -> Result:
    """Wait for a free slot and for earlier writes, then send the call and return its result."""
    call, cancellation, answer = ticket.call, caller.cancellation, caller.answer_for(ticket)
    while True:
        async with AsyncExitStack() as held:
            async with cancellation.interruptible():
                if not answer:  # An answer makes its own calls, if any, and those take the slots.
                    await held.enter_async_context(slots.of(call.user_id))
            if finished := await uninterrupted(
                db.run_with_retries(_claim, ticket, caller, is_paid=bool(answer))
            ):
                if call.read_only and cancellation.requested:  # Recording this refunds its price.
                    return Result(State.CANCELLED, f"Not run. {cancellation.reason}")
                caller.on_send(call)
                # A write is left to finish, so that its outcome is known.
                async with cancellation.interruptible(call.read_only):
                    return await _timed(call, finished, answer, caller)
        await asyncio.sleep(QUEUE_SECONDS)
        await db.run_with_retries(outcomes.abandon_overdue, call.workspace.calls.all())


async def _timed(
    call: Call, finished: FinishedCall, answer: Answer | None, caller: Caller
) -> Result:
    """Execute the call inside a tracing span, and set `call.milliseconds` to its duration."""
    started, on_progress = time.monotonic(), partial(caller.on_progress, call)
    with spans.executing(call, finished.tool) as note_state:
        result = await (
            answer()
            if answer
            else execute(
                finished, user=call.user, idempotency_key=str(call.id), on_progress=on_progress
            )
        )
        note_state(result.state)
    call.milliseconds = round((time.monotonic() - started) * 1000, 1)
    return result


def _claim(ticket: Ticket, caller: Caller, *, is_paid: bool) -> FinishedCall | None:
    """Mark the call as sent and charge its price. None if an earlier write has yet to end.

    Raises `NotSent` if the call was closed meanwhile, as by Stop, or may no longer run.
    """
    call = ticket.call
    row = Call.objects.filter(pk=call.pk, state=State.RUNNING)
    with transaction.atomic():
        # The lock makes a workspace's claims, and its closing, happen one at a time.
        locked = Workspace.objects.select_for_update(no_key=True)
        call.workspace.expires = locked.values_list("expires", flat=True).get(pk=call.workspace_id)
        sent = list(row.select_for_update().values_list("sent_at", flat=True))
        if sent and not call.read_only and _is_behind_another_write(call):
            return None
        finished = Rejected(why) if (why := caller.why_barred()) else checked_again(ticket)
        # If it is marked as sent, this is a retry after a commit that went unanswered.
        if (
            sent
            and isinstance(finished, FinishedCall)
            and (sent[0] or _paid(call, finished, is_paid))
        ):
            call.sent_at, call.price = timezone.now(), finished.tool.price_per_call
            is_read = finished.tool.pk and call.channel != Channel.LOOK_UP
            quotable = {source for file in finished.files.values() for source in file.sources}
            call.sources = sorted({gate.source_of(finished.tool), *quotable}) if is_read else []
            row.update(sent_at=call.sent_at, price=call.price)
            return finished
        if isinstance(finished, Rejected):
            row.update(state=State.WITHDRAWN, result=db.storable(f"Not run. {finished.reason}"))
    outcomes.reload([call])
    raise NotSent


def _is_behind_another_write(call: Call) -> bool:
    """Whether another write in the call's workspace is in flight, or was approved earlier."""
    others = Call.objects.filter(workspace=call.workspace_id, state=State.RUNNING, read_only=False)
    ahead = Q(sent_at__isnull=False) | Q(decided_at__lt=call.decided_at)
    return others.filter(ahead).exclude(pk=call.pk).exists()


def checked_again(ticket: Ticket) -> FinishedCall | Rejected:
    """Revalidate a ticket's call against current grants, rules and allowances, in a transaction."""
    call, checked = ticket
    permitted = permitted_tools(call.user, call.assistant_id).tools
    is_built_in = checked.tool.pk is None
    tool = checked.tool if is_built_in and permitted else permitted.get(call.name)
    if (why := gate.why_unrunnable(call, tool)) or tool is None:
        return Rejected(why)
    if call.allowance and not allowances.still_covers(call, tool):
        return Rejected(f"The allowance {call.allowance} no longer covers it.")
    if call.approver and not _may_still_approve(call):
        return Rejected(f"{call.approver} may no longer approve it.")
    if tool is checked.tool:
        return checked
    if call.decided_at:
        lacks_approval = not set(gate.approvers_of(tool)) <= set(call.approvers)
    else:
        lacks_approval = gate.needs_approval(checked._replace(tool=tool), call.workspace)
    if lacks_approval or (call.read_only and not tool.read_only):
        return Rejected("The call now needs an approval that it was not given.")
    again = check(tool, checked.arguments)
    return again if isinstance(again, Rejected) else again._replace(files=checked.files)


def _may_still_approve(call: Call) -> bool:
    approver = User.objects.filter(username=call.approver, is_active=True)
    return set(call.approvers) <= set(approver.values_list("groups__name", flat=True))


def _paid(call: Call, finished: FinishedCall, is_paid: bool) -> bool:
    """Charge the call's price. If a budget doesn't allow it, close the call and return False."""
    price = finished.tool.price_per_call
    try:
        if price and not is_paid:
            budgets.pay(call.user_id, price)
        elif not (price or call.approver):  # A second person's approval lets a free call through.
            budgets.check(call.user_id)
    except OverLimit as error:
        Call.objects.filter(pk=call.pk).update(state=State.CANCELLED, result=f"Not run. {error}")
        return False
    return True


def _abandon(call: Call, *, why: str) -> None:
    outcomes.abandon(Call.objects.filter(pk=call.pk), why=why)
    outcomes.reload([call])


@contextmanager
def _renewing_lease(call: Call) -> Iterator[None]:
    """Keep updating the call's `alive_at` while the block runs, unless it belongs to a turn."""

    async def renew() -> None:
        while True:
            await asyncio.sleep(settings.TOOLCRIB_LEASE_SECONDS / 4)
            with suppress(*db.UNREACHABLE):
                await db.run(Call.objects.filter(pk=call.pk).update, alive_at=Now())

    renewals = None if call.run_by else asyncio.create_task(renew())
    try:
        yield
    finally:
        if renewals:
            renewals.cancel()
