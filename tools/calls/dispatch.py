"""The gate, and the promise of exactly one result.

A call is stored before anything runs. Only `judge` and `approvals.approve` issue a ticket to run
one, and a result is written only over an open state, so the first result is also the last.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from tools import tracing
from tools.calls import leases, spans
from tools.calls.arguments import Draft, FinishedCall, Rejected, finish
from tools.calls.execution import UNKNOWN_OUTCOME, Result, execute
from tools.calls.files import owner_of, records, with_files
from tools.calls.progress import Listener
from tools.db import storable
from tools.models import Call, Tool, User
from tools.permissions import Permitted, permitted_tools
from tools.results import contents, storage
from tools.results.parts import in_thread
from tools.shares import CpuAllowance
from tools.sources import traits_of

logger = logging.getLogger(__name__)

State = Call.State

JUDGING_SECONDS = 3  # Of CPU, for all the calls of one reply.
TOKEN_MEMORY = timedelta(hours=24)  # How long a client is taken to remember what it has read.
_OUT_OF_TIME = Rejected("Earlier calls took too long to check. Make fewer, with less in them.")
_NOT_FROM_CODE = "Not run. It needs the user's approval, so call it directly, not from code."
# For all checks of arguments: a model's, a guess's and a user's edit.
checking_time = CpuAllowance(3 * JUDGING_SECONDS, rate=0.2)


@dataclass(frozen=True)
class Origin:
    """Who makes calls, through what, and within which scope."""

    user: User
    conversation_id: UUID | None = None
    reply: UUID | None = None
    turn: UUID | None = None
    has_attachments: bool = False
    hidden_handles: frozenset[str] = frozenset()  # Results and files of other branches.
    assistant_id: int | None = None
    channel: Call.Channel = Call.Channel.CHAT
    token_id: int | None = None  # For an MCP client, which has a token in place of a conversation.
    token_name: str = ""
    parent: UUID | None = None  # The call of `run_code` whose code makes them.

    def permitted(self) -> Permitted:
        return permitted_tools(self.user, self.assistant_id)


class Ticket(NamedTuple):
    """Permission to run one call once. It is valid when the call is committed as running."""

    call: Call
    finished: FinishedCall
    user: User


class Admitted(NamedTuple):
    calls: list[Call]
    tickets: list[Ticket]


def admit(drafts: Sequence[Draft], *, origin: Origin) -> Admitted:
    """Judge and store in one step, for calls that are not stored along with a reply."""
    admitted = judge(drafts, origin=origin)
    Call.objects.bulk_create(admitted.calls)
    return admitted


def judge(
    drafts: Sequence[Draft],
    *,
    origin: Origin,
    built_in: Mapping[str, Tool] = {},
    rank_of: Callable[[str], int | None] = lambda name: None,
) -> Admitted:
    """Find each call of a reply that ended cleanly to be invalid, waiting or free to run."""
    permitted = origin.permitted().tools
    judged, started = Admitted([], []), time.thread_time()
    deadline = started + min(JUDGING_SECONDS, checking_time.left(origin.user.pk))
    for position, draft in enumerate(drafts):
        call = _new_call(draft, position, origin)
        judged.calls.append(call)
        tool = permitted.get(draft.name) or (built_in.get(draft.name) if permitted else None)
        if tool is None:  # A forbidden tool and a missing one look the same.
            call.state, call.result = State.INVALID, "There is no such tool. Use one that you have."
            continue
        call.tool_id, call.read_only, call.rank = tool.pk, tool.read_only, rank_of(tool.name)
        call.source_name = tool.source.name if tool.pk else ""
        finished = finish(draft, tool) if time.thread_time() < deadline else _OUT_OF_TIME
        finished = with_files(finished, call, hidden=origin.hidden_handles)
        if isinstance(finished, Rejected):
            call.state, call.result = State.INVALID, storable(f"Not run. {finished.reason}")
            continue
        call.arguments = finished.arguments
        if not needs_approval(tool, origin, has_files=bool(finished.files)):
            call.state = State.RUNNING
            judged.tickets.append(Ticket(call, finished, origin.user))
        elif origin.channel == Call.Channel.CODE:
            call.state, call.result = State.INVALID, _NOT_FROM_CODE
        else:
            call.state, call.tool_fingerprint = State.WAITING, tool.fingerprint
            call.approvers = sorted(group.name for group in tool.approvers)
    checking_time.spend(origin.user.pk, time.thread_time() - started)
    return judged


def reject_all(drafts: Sequence[Draft], *, origin: Origin, state: State, why: str) -> Admitted:
    """For a reply that did not end cleanly. However whole its calls look, none runs."""
    calls = [_new_call(draft, position, origin) for position, draft in enumerate(drafts)]
    for call in calls:
        call.state, call.result = state, f"Not run. {why}"
    return Admitted(calls, [])


def needs_approval(tool: Tool, origin: Origin, *, has_files: bool = False) -> bool:
    """The gate. It looks at the tool, never at how the tool was offered."""
    if not tool.read_only or tool.approvers:
        return True
    if not tool.sends_outside:
        return False
    if has_files and not origin.conversation_id:
        return True  # A client's files can outlast the memory of the calls that gave them.
    # Text in a file or a result may have told the model to send private data out.
    answered = _earlier_calls(origin).filter(state__in=[State.DONE, State.FAILED])
    # Python functions share a source only in name: each may read or reach anything.
    is_independent = traits_of(tool.source).independent_tools
    own = Q(tool=tool) if is_independent else Q(source_name=tool.source.name)
    return origin.has_attachments or answered.exclude(own).exclude(source_name="").exists()


def _earlier_calls(origin: Origin) -> QuerySet[Call]:
    """The calls whose results the caller may have read: its conversation's, or its token's."""
    if origin.conversation_id:
        return Call.objects.filter(conversation_id=origin.conversation_id)
    if origin.token_id is None:
        return Call.objects.none()
    since = timezone.now() - TOKEN_MEMORY
    lately = Q(created__gt=since) | Q(decided_at__gt=since) | Q(collected_at__gt=since)
    return collectable_calls(origin, at=since).filter(lately)


def collectable_calls(origin: Origin, *, at: datetime | None = None) -> QuerySet[Call]:
    """The token's calls whose outcome it may ask for: until a day after their approval expires."""
    lifetime = timedelta(hours=settings.TOOLCRIB_APPROVAL_HOURS) + TOKEN_MEMORY
    oldest = (at or timezone.now()) - lifetime
    return Call.objects.filter(user=origin.user, token_id=origin.token_id, created__gt=oldest)


async def run(
    ticket: Ticket, *, answer: Awaitable[Result] | None = None, on_progress: Listener | None = None
) -> Result:
    """Run the call, or await the `answer` already on its way, and save its parts. Then `record`."""
    started, key, finished = time.monotonic(), str(ticket.call.id), ticket.finished
    with tracing.span(f"execute_tool {finished.tool.name}") as span, leases.renewing(ticket.call):
        if span:
            tracing.describe(span, spans.attributes_of(ticket.call, finished.tool))
        result = await (
            answer
            or execute(finished, user=ticket.user, idempotency_key=key, on_progress=on_progress)
        )
        if span and (error_type := spans.ERROR_TYPES.get(result.state)):
            tracing.mark_failed(span, error_type)
    ticket.call.milliseconds = round((time.monotonic() - started) * 1000, 1)
    if not result.parts:
        return result
    return await in_thread(lambda: _saved(result, ticket.user), user_id=ticket.user.pk)


def _saved(result: Result, user: User) -> Result:
    """If storage fails, the call has still run, and its result says what was lost."""
    try:
        return result._replace(items=storage.save(result.parts, user_id=user.pk))
    except storage.NoRoom as error:
        return result._replace(note=f"{result.note}\n[{error}]".strip())
    except Exception as error:  # Each storage backend has its own.
        logger.error("Could not store a result: %s", type(error).__name__)
        return result
    finally:
        connection.close()


def record(call: Call, result: Result) -> None:
    """Give a running call its result, unless it has been given one meanwhile."""
    fields = {
        "state": result.state,
        "result": _text_of(result, contents.as_unstored_text(result.parts)),
        "price": result.price,
        "connect_url": result.connect_url,
        "milliseconds": call.milliseconds,
    }
    if not (
        _move_with_items(call, result, fields)
        if result.items
        else _move(call, State.RUNNING, fields)
    ):
        storage.discard(result.items)
        call.refresh_from_db()


@transaction.atomic
def _move_with_items(call: Call, result: Result, fields: Mapping[str, Any]) -> bool:
    """Its items get handles only along with the result, so a deleted conversation gains none."""
    if not _move(call, State.RUNNING, fields):
        return False
    storage.assign(result.items, owner_id=owner_of(call), expire=call.conversation_id is None)
    whole, brief = (
        _text_of(result, contents.as_text(result.parts, result.items, brief=brief))
        for brief in (False, True)
    )
    given = [entry for entry in call.stored if entry["role"] == "given"]
    stored = [*given, *records(result.items, "returned")]
    preview = brief if len(brief) < len(whole) else ""
    return _move(call, result.state, {"result": whole, "preview": preview, "stored": stored})


def _text_of(result: Result, parts: str) -> str:
    return "\n".join(filter(None, [result.text, storable(parts), result.note]))


def withdraw(calls: QuerySet[Call], *, why: str) -> None:
    calls.filter(state=State.WAITING).update(state=State.WITHDRAWN, result=f"Not run. {why}")


def abandon(calls: QuerySet[Call], *, why: str) -> None:
    """Close running calls that nobody will report on. A write is never run again."""
    running = calls.filter(state=State.RUNNING)
    running.filter(read_only=True).update(state=State.CANCELLED, result=why)
    running.update(state=State.UNKNOWN, result=f"{why} {UNKNOWN_OUTCOME}")


def abandon_overdue(calls: QuerySet[Call]) -> None:
    abandon(leases.lapsed(calls), why="The server stopped during the call.")


def _new_call(draft: Draft, position: int, origin: Origin) -> Call:
    return Call(
        id=draft.id,
        name=storable(draft.name[:200]),
        written=storable(draft.text[: settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS]),
        timeline=draft.timeline(),
        position=position,
        user_id=origin.user.pk,
        conversation_id=origin.conversation_id,
        reply=origin.reply,
        parent=origin.parent,
        turn=origin.turn,
        run_by=origin.turn,
        assistant_id=origin.assistant_id,
        channel=origin.channel,
        token_id=origin.token_id,
        token_name=origin.token_name,
    )


def _move(call: Call, expected: State, fields: Mapping[str, Any]) -> bool:
    """Compare and swap: of any number of workers that try this at once, one succeeds."""
    vars(call).update(fields)
    return bool(Call.objects.filter(pk=call.pk, state=expected).update(**fields))
