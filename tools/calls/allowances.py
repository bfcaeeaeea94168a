"""Allowances: approvals given in advance, by an admin or a user, for calls within limits."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from tools import db
from tools.calls.arguments import FinishedCall
from tools.effects.evidence import Evidence, scalars_in
from tools.errors import Conflict
from tools.models import Allowance, Call, Channel, Tool, User, Workspace
from tools.schemas.limits import problems_with
from tools.schemas.validation import declared_properties

PAST_CALLS, SHOWN = 2000, 10  # A preview tries the newest so many, and lists a few.
_ANY: tuple[object, ...] = ({}, True)  # The schemas that every value fits.


class Preview(NamedTuple):
    """The outcome of trying an allowance on past calls that needed approval."""

    tried: int
    passed: int
    declined: int  # Of those that it would have passed.
    examples: list[Call]  # Declined ones first.
    open_arguments: list[str]


class Allowances:
    """Matches the calls of one model reply to allowances, within their daily limits."""

    def __init__(self, workspace: Workspace, seen: Evidence) -> None:
        self._workspace, self._seen = workspace, seen
        self._passed = Counter[int]()

    def covering(self, call: FinishedCall) -> Allowance | None:
        """Return an allowance that lets the call run without approval, and count its use."""
        for allowance in in_force(self._workspace, call.tool):
            if not fits(allowance, call.tool, call.arguments):
                continue
            left = allowance.per_day - _uses(allowance, self._workspace.user_id).count()
            if left > self._passed[allowance.pk] and not self._has_untrusted_value(allowance, call):
                self._passed[allowance.pk] += 1
                return allowance
        return None

    def _has_untrusted_value(self, allowance: Allowance, call: FinishedCall) -> bool:
        """Whether an unrestricted argument's value was found only in untrusted free text."""
        free = {name: call.arguments.get(name) for name in allowance.open_arguments}
        return any(
            self._seen.provenance(v, call.tool).origin == "text" for _, v in scalars_in(free)
        )


def in_force(workspace: Workspace, tool: Tool) -> QuerySet[Allowance]:
    """The allowances that apply to the tool in this workspace. Empty if it needs approvers."""
    for_user = Q(everyone=True) | Q(groups__user=workspace.user_id)
    applies = Q(for_user, workspace=None)
    if settings.TOOLCRIB_USER_ALLOWANCES:
        applies |= Q(workspace__in=[workspace.pk, workspace.parent_id])
    found = Allowance.objects.filter(applies, tools=tool).distinct()
    return found.none() if tool.approvers else found


def fits(allowance: Allowance, tool: Tool, arguments: Mapping[str, Any]) -> bool:
    """Whether a call's arguments are all listed in the allowance, and within its limits."""
    limited = allowance.arguments.keys() - allowance.open_arguments
    if not limited <= arguments.keys() <= allowance.arguments.keys():
        return False
    # An open argument may be left out, but it must have any type that the allowance states.
    limits = {n: allowance.arguments[n] for n in arguments if allowance.arguments[n] not in _ANY}
    return not problems_with(dict(arguments), limits, tool.input_schema, {})


def check_arguments(allowance: Allowance, tools: Collection[Tool]) -> None:
    """Raise `ValidationError` if the allowance lists an argument that none of its tools has."""
    declared = {name for tool in tools for name in declared_properties(tool.input_schema)}
    if tools and (unknown := sorted(allowance.arguments.keys() - declared)):
        raise ValidationError({"arguments": f"None of these tools has the argument {unknown[0]}."})


def still_covers(call: Call, tool: Tool) -> bool:
    """Whether the call's allowance still applies and has uses left today. Needs a transaction."""
    allowance = in_force(call.workspace, tool).filter(pk=call.allowance_id or 0).first()
    if allowance is None or not fits(allowance, tool, call.arguments or {}):
        return False
    # The lock makes calls that are sent at once count each other.
    list(Allowance.objects.filter(pk=allowance.pk).select_for_update().values_list("pk"))
    sent = _uses(allowance, call.user_id).exclude(sent_at=None).exclude(pk=call.pk)
    return sent.count() < allowance.per_day


def _uses(allowance: Allowance, user_id: int) -> QuerySet[Call]:
    """The user's calls of the last 24 hours that count against the allowance's daily limit."""
    recent = Call.objects.filter(user=user_id, created__gt=Now() - timedelta(days=1))
    counted = Q(sent_at__isnull=False) | Q(state=Call.State.RUNNING)
    return recent.filter(counted, allowance_id=allowance.pk)


def preview(allowance: Allowance, tools: Collection[Tool], calls: QuerySet[Call]) -> Preview:
    """Report which past calls that needed approval the allowance would have let through."""
    by_id = {tool.pk: tool for tool in tools}
    asked = Q(decided_at__isnull=False, allowance="") | Q(state=Call.State.WAITING)
    past = calls.filter(asked, tool__in=by_id, arguments__isnull=False).order_by("-created")
    tried = list(past.only("name", "written", "tool", "state", "arguments", "created")[:PAST_CALLS])
    passed = [c for c in tried if fits(allowance, by_id[c.tool_id or 0], c.arguments or {})]
    passed.sort(key=lambda call: call.state != Call.State.DECLINED)
    declined = sum(call.state == Call.State.DECLINED for call in passed)
    return Preview(len(tried), len(passed), declined, passed[:SHOWN], allowance.open_arguments)


def can_allow(call: Call) -> bool:
    """Whether to offer the call's user the option of allowing similar calls in advance."""
    is_asked = call.state == Call.State.WAITING and call.channel == Channel.CHAT
    return bool(settings.TOOLCRIB_USER_ALLOWANCES and is_asked and not call.approvers)


def like(call: Call, *, open_arguments: Sequence[str], for_routine: bool = False) -> Allowance:
    """Build an unsaved allowance for calls like this one, in its conversation or routine."""
    if not settings.TOOLCRIB_USER_ALLOWANCES:
        raise Conflict("An admin has turned allowances in conversations off.")
    if not (call.tool_id and call.arguments is not None and call.workspace.conversation_id):
        raise Conflict("Only a valid call in a conversation can be allowed.")
    if call.approvers:
        raise Conflict("A rule has this tool's calls approved by a second person.")
    if unknown := set(open_arguments) - call.arguments.keys():
        raise ValidationError({"open": [f"The call has no argument {min(unknown)}."]})
    limits = {
        name: {} if name in open_arguments else {"const": value}
        for name, value in call.arguments.items()
    }
    kind, where = ("routine", call.workspace.parent) if for_routine else ("chat", call.workspace)
    if where is None or not where.is_open:
        raise Conflict(f"The call's {kind} no longer exists, or it had none.")
    return Allowance(name=f"{kind}-{call.name}"[:64], workspace=where, arguments=limits)


def save_own(allowance: Allowance, call: Call) -> Allowance:
    """Save a user's allowance for the call's tool, or return an identical existing one."""
    with db.user_lock(call.user_id):
        stored = Allowance.objects.filter(workspace=allowance.workspace, tools=call.tool_id)
        if same := next((a for a in stored if a.arguments == allowance.arguments), None):
            return same
        allowance.save()
        allowance.tools.add(call.tool_id or 0)
    return allowance


def own_allowances(user: User) -> QuerySet[Allowance]:
    """The allowances that the user has made, for conversations and routines."""
    return Allowance.objects.filter(workspace__user=user).prefetch_related("tools").order_by("pk")
