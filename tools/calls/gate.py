"""The gate, which decides whether a call is invalid, waits for approval, or may run.

Only `judge` and `approvals.approve` issue tickets, and `run.run_call` sends nothing without one.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import F, Func, JSONField, Value
from django.utils import timezone
from django.utils.text import Truncator

from tools.calls.allowances import Allowances
from tools.calls.arguments import Draft, FinishedCall, Rejected, finish
from tools.calls.files import with_files
from tools.db import storable
from tools.effects.evidence import Evidence
from tools.fairness import CpuAllowance
from tools.models import Call, Channel, Tool, User, Workspace
from tools.permissions import Permitted, permitted_tools
from tools.sources import traits_of

State = Call.State

ATTACHMENTS = "attachments"  # In `Workspace.sources_read`, the files that the user gave.
JUDGING_SECONDS = 3  # Of CPU, for all the calls of one reply.
_OUT_OF_TIME = Rejected("Earlier calls took too long to check. Make fewer, with less in them.")
_NOT_FROM_CODE = "Not run. It needs the user's approval, so call it directly, or propose() it."
REASON_CHARACTERS = 300
# For all checks of arguments: a model's, a guess's and a user's edit.
checking_time = CpuAllowance(3 * JUDGING_SECONDS, rate=0.2)


@dataclass(frozen=True)
class Origin:
    """Where calls come from: their workspace, and the turn, reply or code within it."""

    workspace: Workspace
    turn: UUID | None = None
    reply: UUID | None = None
    parent: Call | None = None  # The call that they come from, such as one of `run_code`.
    channel: Channel | None = None  # With a parent, how they come from it.
    typed: Sequence[str] = ()  # What the user has written in the conversation.
    quoted: Sequence[str] = ()  # What a client says that models and tools wrote in it.
    without_tools: bool = False  # The client asked for an answer without any.
    hidden_handles: frozenset[str] = frozenset()  # Results and files of other branches.
    narrowed_to: int | None = None  # The assistant in a client's address, if its token has none.

    @classmethod
    def after(cls, call: Call, channel: Channel) -> "Origin":
        """Build the origin for calls derived from a stored call, such as its undo or look-up."""
        call.workspace.user = call.user
        return cls(call.workspace, parent=call, channel=channel, narrowed_to=call.assistant_id)

    @property
    def user(self) -> User:
        return self.workspace.user

    @property
    def assistant_id(self) -> int | None:
        return self.workspace.assistant_id or self.narrowed_to

    def permitted(self) -> Permitted:
        return Permitted() if self.without_tools else permitted_tools(self.user, self.assistant_id)


class Ticket(NamedTuple):
    """Permission to run one call once. It is valid when the call is committed as running."""

    call: Call
    finished: FinishedCall


class Judged(NamedTuple):
    """The gate's output: every call that it judged, and tickets for those that may run."""

    calls: list[Call]
    tickets: list[Ticket]


def judge(
    drafts: Sequence[Draft],
    *,
    origin: Origin,
    built_in: Mapping[str, Tool] = {},
    rank_of: Callable[[str], int | None] = lambda name: None,
    said: str = "",
) -> Judged:
    """Validate drafts and decide for each whether it is invalid, needs approval or may run.

    Returns the calls unsaved, with a ticket for each that may run. `said` is the model's text
    before the calls, which approvers are shown as the reason.
    """
    rights = origin.permitted()
    permitted, seen = (
        rights.tools,
        Evidence(origin.workspace.pk, typed=origin.typed, quoted=origin.quoted, permitted=rights),
    )
    allowances = Allowances(origin.workspace, seen)
    # Only a model's own calls can be allowed, and none that would overtake a write that waits.
    may_allow = origin.parent is None and origin.workspace.channel != Channel.ADMIN
    judged, started = Judged([], []), time.thread_time()
    deadline = started + min(JUDGING_SECONDS, checking_time.left(origin.user.pk))
    for position, draft in enumerate(drafts):
        call = _new_call(draft, position, origin)
        judged.calls.append(call)
        tool = permitted.get(draft.name) or (built_in.get(draft.name) if permitted else None)
        if tool is None:  # A forbidden tool and a missing one look the same.
            call.state, call.result = State.INVALID, "There is no such tool. Use one that you have."
            continue
        call.tool_id, call.read_only, call.rank = tool.pk, tool.read_only, rank_of(tool.name)
        if tool.pk:
            call.source_name, call.tool_fingerprint = tool.source.name, tool.fingerprint
        finished = finish(draft, tool) if time.thread_time() < deadline else _OUT_OF_TIME
        finished = with_files(finished, call, hidden=origin.hidden_handles)
        if isinstance(finished, Rejected):
            call.state, call.result = State.INVALID, storable(f"Not run. {finished.reason}")
            continue
        call.arguments = finished.arguments
        is_gated = needs_approval(finished, origin.workspace)
        if is_gated or not tool.pk:  # Code passes its reason on to the calls that it proposes.
            call.reason = origin.parent.reason if origin.parent else _reason_from(said)
        if is_gated and may_allow and (allowance := allowances.covering(finished)):
            call.allowance, call.allowance_id = allowance.name, allowance.pk
            call.decided_at, is_gated = timezone.now(), False
        if not is_gated:
            call.state = State.RUNNING
            judged.tickets.append(Ticket(call, finished))
        elif origin.channel == Channel.CODE:
            call.state, call.result = State.INVALID, _NOT_FROM_CODE
        else:
            call.state, call.approvers = State.WAITING, approvers_of(tool)
            may_allow &= tool.read_only
    checking_time.spend(origin.user.pk, time.thread_time() - started)
    return judged


def reject_all(drafts: Sequence[Draft], *, origin: Origin, state: State, why: str) -> Judged:
    """Turn every draft into an unsaved call that is refused with the given state and reason."""
    calls = [_new_call(draft, position, origin) for position, draft in enumerate(drafts)]
    for call in calls:
        call.state, call.result = state, f"Not run. {why}"
    return Judged(calls, [])


def needs_approval(call: FinishedCall, workspace: Workspace) -> bool:
    """Whether a person must approve the call: a write, or a read that could leak data."""
    tool = call.tool
    if not tool.read_only or tool.approvers:
        return True
    if not tool.sends_outside:
        return False
    if call.files and not workspace.conversation_id:
        return True  # A client's files can outlast the memory of the calls that gave them.
    # Text in a file or a result may have told the model to send private data out.
    return bool(Workspace.objects.get(pk=workspace.pk).remembered_sources - {source_of(tool)})


def approvers_of(tool: Tool) -> list[str]:
    """The names of the groups that a second approver of the tool's calls must be in."""
    return sorted(group.name for group in tool.approvers)


def why_unrunnable(call: Call, tool: Tool | None) -> str:
    """The reason that a stored call can no longer run, or "". `tool` is its current version."""
    if not call.workspace.is_open:
        return "The client's token has expired or was revoked."
    if tool is None or tool.pk != call.tool_id:
        return "The user may no longer use the tool."
    if tool.pk and tool.fingerprint != call.tool_fingerprint:
        return "The tool changed while this waited."
    return ""


def source_of(tool: Tool) -> str:
    """Return the key, such as `source 3`, that identifies where a tool's results come from.

    Python functions share a source only in name, so each counts as a source of its own.
    """
    is_independent = traits_of(tool.source).independent_tools
    return f"tool {tool.pk}" if is_independent else f"source {tool.source_id}"


def note_read(workspace_id: UUID, sources: Collection[str]) -> None:
    """Record in the workspace that data from these sources has just been read."""
    now = Value(dict.fromkeys(sources, timezone.now().timestamp()), JSONField())
    merged = Func(F("sources_read"), now, template="%(expressions)s", arg_joiner=" || ")
    Workspace.objects.filter(pk=workspace_id).update(sources_read=merged)


def _reason_from(said: str) -> str:
    """The last paragraph of a model's text, truncated for use as a call's reason."""
    last = said.strip().rpartition("\n\n")[2]
    return storable(
        Truncator(" ".join(last[: 4 * REASON_CHARACTERS].split())).chars(REASON_CHARACTERS)
    )


def _new_call(draft: Draft, position: int, origin: Origin) -> Call:
    return Call(
        id=draft.id,
        name=storable(draft.name[:200]),
        written=storable(draft.text[: settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS]),
        timeline=draft.timeline(),
        position=position,
        user=origin.user,
        workspace=origin.workspace,
        channel=origin.channel or origin.workspace.channel,
        assistant_id=origin.assistant_id,
        reply=origin.reply,
        parent=origin.parent.pk if origin.parent else None,
        turn=origin.turn,
        run_by=origin.turn,
    )
