"""Answering `tools/call`: running a call that needs no approval, and waiting for one that does.

A call that waits is not run here. Its approval starts a turn, which runs it at most once.
"""

import asyncio
import time
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.conf import settings
from django.utils import timezone
from mcp.types import CallToolResult

from assistant.gateway import answers, listing
from assistant.gateway.admission import BadArguments, ToolRequest, admit, checked
from assistant.gateway.clients import Client
from assistant.turns import recovery
from tools import db
from tools.calls import approvals, outcomes, plans
from tools.calls.batches import run_calls
from tools.calls.gate import Origin, Ticket, note_read
from tools.calls.run import Answer, Caller
from tools.code.run import run_code
from tools.code.spec import CODE_TOOL
from tools.errors import OverLimit
from tools.fairness import PerUserLimit
from tools.models import Call, Channel
from tools.models.workspace import CLIENT_MEMORY

# Both are under the minute after which clients and proxies give up.
RUN_SECONDS = 45
WAIT_SECONDS = 20
LONGEST_PAUSE_SECONDS = 0.5
NO_SUCH_CALL = "This token has no call with that id, or the call is too old."
REPEATED = "[Nothing new was run. This is the outcome of the same call, which you made before.]"

# A slow call outlasts its request, so the limit on requests doesn't bound these.
running_calls = PerUserLimit(64, "Too many of the user's calls are running. Wait for one to end.")
_running: set[asyncio.Task[None]] = set()


class _Gateway(Caller):
    """Runs a client's calls, answering those to the built-in tools itself."""

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self._origin = origin

    def answer_for(self, ticket: Ticket) -> Answer | None:
        if ticket.finished.tool is listing.FINDER:
            return partial(listing.find, ticket.finished.arguments, self._origin)
        if ticket.finished.tool is CODE_TOOL:
            return partial(run_code, ticket, origin=self._origin, caller=self)
        return None


async def answer(request: ToolRequest, client: Client) -> CallToolResult:
    """Handle one `tools/call`. Return its result, or its id if it needs approval or is slow."""
    origin = client.origin
    try:
        if request.name == listing.CALL_RESULT.name:
            id = (await db.run(checked, listing.CALL_RESULT, request.arguments))["id"]
            return await _outcome(id, origin)
        running_calls.check(origin.user.pk)
        call, ticket, is_repeat = await db.run(admit, request, client)
    except (BadArguments, OverLimit) as error:
        return answers.error(f"Not run. {error}")
    if call.state == Call.State.INVALID:
        return await db.run(answers.of_invalid, call, origin)
    if is_repeat and call.state != Call.State.WAITING:
        return await _outcome(str(call.pk), origin, preface=REPEATED)
    if ticket:
        # In a task, so that it is logged and paid for whether or not the client stays.
        task = asyncio.create_task(_run(ticket, origin))
        _running.add(task)
        task.add_done_callback(_running.discard)
        await asyncio.wait([task], timeout=RUN_SECONDS)
        if not task.done():
            return answers.running(call)
        task.result()
    if call.allowance:  # Collecting it tells a later call with the same arguments from a repeat.
        return await _outcome(str(call.pk), origin)
    return await answers.of(call)


async def stop() -> None:
    """At shutdown, cancel the calls that are still running and wait for them to be logged."""
    for task in _running:
        task.cancel()
    if _running:
        await asyncio.wait(_running, timeout=3)


async def _run(ticket: Ticket, origin: Origin) -> None:
    with running_calls.holding(origin.user.pk, check=False):
        await run_calls([ticket], _Gateway(origin))


async def _outcome(id: str, origin: Origin, *, preface: str = "") -> CallToolResult:
    """Poll one of the client's calls until it ends or WAIT_SECONDS pass, and return its state."""
    deadline, pause = time.monotonic() + WAIT_SECONDS, 0.02
    while call := await db.run(_collect, id, origin):
        if call.state not in Call.OPEN or time.monotonic() > deadline:
            return await answers.of(call, preface=preface)
        await asyncio.sleep(pause := min(1.5 * pause, LONGEST_PAUSE_SECONDS))
    return answers.error(NO_SUCH_CALL)


def _collect(id: str, origin: Origin) -> Call | None:
    """Fetch one of the client's recent calls, and mark it as collected if it has ended.

    An open call is ended here if its approval has expired or its worker has died.
    """
    oldest = timezone.now() - timedelta(hours=settings.TOOLCRIB_APPROVAL_HOURS) - CLIENT_MEMORY
    try:
        own = origin.workspace.calls.filter(pk=UUID(id), created__gt=oldest)
        own = own.exclude(channel=Channel.LOOK_UP)
    except ValueError:
        return None
    call = own.defer("written", "timeline").first()
    if call is None:
        return None
    if call.proposals and call.state not in Call.OPEN:
        approvals.expire(plans.calls_of(call.pk))
        if plans.calls_of(call.pk).filter(state__in=Call.OPEN).exists():
            call.state = Call.State.WAITING  # For the client, the run lasts as long as its plan.
            return call
        call.result += f"\n{plans.summary(call.pk)}"
        call.sources += plans.sources_of(call.pk)
    if call.state not in Call.OPEN:
        own.update(collected_at=timezone.now())
        note_read(call.workspace_id, call.sources)
    elif call.state == Call.State.WAITING:
        approvals.expire(own)
    elif call.run_by is None:
        outcomes.abandon_overdue(own)
    elif orphan := recovery.orphans().filter(pk=call.run_by).first():
        recovery.reclaim(orphan)
    return call
