"""Answering `tools/call`: running a call that needs no approval, and waiting for one that does.

Nothing that needs approval runs here. Its approval starts a turn, which runs it at most once.
"""

import asyncio
import time
from collections.abc import Awaitable
from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from mcp.types import CallToolResult

from assistant.errors import OverLimit
from assistant.gateway import answers, listing
from assistant.gateway.admission import BadArguments, ToolRequest, admit, checked
from assistant.gateway.callers import Caller
from assistant.turns import quotas, recovery
from tools import db
from tools.calls import approvals, dispatch
from tools.calls.dispatch import Origin, Ticket
from tools.calls.execution import Result
from tools.code.calls import Payer
from tools.code.run import run_code
from tools.code.spec import CODE_TOOL
from tools.models import Call

# Both are under the minute after which clients and proxies give up.
RUN_SECONDS = 45
WAIT_SECONDS = 20
LONGEST_PAUSE_SECONDS = 0.5
RUNNING_AT_ONCE = 64  # For one user in one worker. A slow call outlasts its request.
NO_SUCH_CALL = "This token has no call with that id, or the call is too old."
REPEATED = "[Nothing new was run. This is the outcome of the same call, which you made before.]"

_running: dict[asyncio.Task[None], int] = {}  # With the id of each one's user.


async def answer(request: ToolRequest, caller: Caller) -> CallToolResult:
    origin = caller.origin
    try:
        if request.name == listing.CALL_RESULT.name:
            id = (await db.run(checked, listing.CALL_RESULT, request.arguments))["id"]
            return await _outcome(id, origin)
        if list(_running.values()).count(origin.user.pk) >= RUNNING_AT_ONCE:
            raise OverLimit("Too many of the user's calls are running. Wait for one to end.")
        call, ticket, is_repeat = await db.run(admit, request, caller)
    except (BadArguments, OverLimit) as error:
        return answers.error(f"Not run. {error}")
    if call.state == Call.State.INVALID:
        return await db.run(answers.of_invalid, call, origin)
    if is_repeat and call.state != Call.State.WAITING:
        return await _outcome(str(call.pk), origin, preface=REPEATED)
    if ticket:
        # In a task, so that it is logged and paid for whether or not the client stays.
        task = asyncio.create_task(_run(ticket, origin))
        _running[task] = origin.user.pk
        task.add_done_callback(_running.pop)
        await asyncio.wait([task], timeout=RUN_SECONDS)
        if not task.done():
            return answers.running(call)
        task.result()
    return await answers.of(call)


async def stop() -> None:
    """End the calls that have outlasted their requests, so that the log says what happened."""
    for task in _running:
        task.cancel()
    if _running:
        await asyncio.wait(_running, timeout=3)


async def _run(ticket: Ticket, origin: Origin) -> None:
    try:
        result = await dispatch.run(ticket, answer=_built_in_answer(ticket, origin))
    except BaseException:
        unfinished = Call.objects.filter(pk=ticket.call.pk)
        await db.run(dispatch.abandon, unfinished, why="The server stopped during the call.")
        raise
    await db.run_with_retries(_record, ticket, result)


def _built_in_answer(ticket: Ticket, origin: Origin) -> Awaitable[Result] | None:
    if ticket.finished.tool is listing.FINDER:
        return listing.find(ticket.finished.arguments, origin)
    if ticket.finished.tool is CODE_TOOL:
        user = origin.user
        charge = partial(quotas.charge_cost, user)
        payer = Payer(partial(quotas.why_over_budget, user), lambda cost: db.run(charge, cost))
        return run_code(ticket, origin=origin, payer=payer)
    return None


def _record(ticket: Ticket, result: Result) -> None:
    """Store the result and charge its price. Repeating this charges nothing more."""
    if not result.price:
        return dispatch.record(ticket.call, result)
    with transaction.atomic():
        if Call.objects.select_for_update().filter(pk=ticket.call.pk, state="running").exists():
            quotas.charge_cost(ticket.user, result.price)
        dispatch.record(ticket.call, result)


async def _outcome(id: str, origin: Origin, *, preface: str = "") -> CallToolResult:
    """Wait a while for one of the token's calls to end, on whichever worker it does."""
    deadline, pause = time.monotonic() + WAIT_SECONDS, 0.02
    while call := await db.run(_collect, id, origin):
        if call.state not in Call.OPEN or time.monotonic() > deadline:
            return await answers.of(call, preface=preface)
        await asyncio.sleep(pause := min(1.5 * pause, LONGEST_PAUSE_SECONDS))
    return answers.error(NO_SUCH_CALL)


def _collect(id: str, origin: Origin) -> Call | None:
    """The call as it is now. If it has ended, note that the token has read it."""
    try:
        own = dispatch.collectable_calls(origin).filter(pk=UUID(id))
    except ValueError:
        return None
    call = own.defer("written", "timeline").first()
    if call is None:
        return None
    if call.state not in Call.OPEN:
        own.update(collected_at=timezone.now())
    elif call.state == Call.State.WAITING:
        approvals.expire(own)
    elif call.run_by is None:
        dispatch.abandon_overdue(own)
    elif orphan := recovery.orphans().filter(pk=call.run_by).first():
        recovery.reclaim(orphan)
    return call
