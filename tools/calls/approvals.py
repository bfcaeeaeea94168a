"""Approving, declining and expiring the calls that wait for approval.

A call's own user decides it, unless a rule names approvers. Then the user confirms or withdraws
it, and once it is confirmed one of the approvers decides it. Nobody is their own approver.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from tools.calls.arguments import FinishedCall, Rejected, check, parse_strictly
from tools.calls.files import with_files
from tools.calls.gate import Ticket, approvers_of, checking_time, why_unrunnable
from tools.calls.outcomes import withdraw
from tools.credentials import personal
from tools.db import storable
from tools.errors import Conflict
from tools.models import Call, Credential, Tool, User
from tools.permissions import permitted_tools, rights_of_each

State = Call.State


class AlreadyDecided(Exception):
    """Raised when a person tries to decide a call that no longer waits for their decision."""


class InvalidEdit(Exception):
    """Raised when a user's edit of a waiting call is refused. The call goes on waiting."""


def link_to(call: Call) -> str:
    """The absolute URL of the call in the approvals inbox."""
    return f"{settings.TOOLCRIB_URL}/approvals/?call={call.pk}"


def current_tools(calls: Collection[Call]) -> dict[UUID, Tool | None]:
    """Map each call's id to its tool under its user's current permissions, or to None."""
    rights = rights_of_each({call.user_id for call in calls})
    tool_of = cache(lambda user_id, name, assistant_id: rights[user_id].tool(name, assistant_id))
    return {call.pk: tool_of(call.user_id, call.name, call.assistant_id) for call in calls}


def approvable_by(user: User, calls: list[Call]) -> list[Call]:
    """Filter the calls to those that the user may now decide as a second approver."""
    calls = [call for call in calls if call.confirmed_at and call.user_id != user.pk]
    groups, tools = set(user.groups.all()) if calls else set(), current_tools(calls)

    def may_approve(call: Call) -> bool:
        tool = tools[call.pk]
        return bool(tool and tool.approvers and tool.approvers <= groups)

    return list(filter(may_approve, calls))


def approve(
    call: Call,
    *,
    by: User,
    turn: UUID | None = None,
    edit: str | None = None,
    reason: str | None = None,
) -> Ticket | None:
    """Approve a waiting call, and return the ticket to run it. `edit` is new arguments, as JSON.

    There is no ticket if the call now waits for its approvers, or can't run and was withdrawn.
    Its own user may give a `reason` in place of the model's.
    """
    approver = _approver(call, by)
    if approver and edit is not None:
        raise InvalidEdit("An approver can't edit a call. Decline it, and say what to change.")
    if edit is not None and checking_time.left(call.user_id) <= 0:
        raise InvalidEdit("Your earlier arguments took long to check. Wait a moment, then edit.")
    tool = permitted_tools(call.user, call.assistant_id).tools.get(call.name)
    with checking_time.counting(call.user_id):
        finished = _checked_again(call, tool, edit)
    if isinstance(finished, Rejected):
        why = storable(f"Not run. {finished.reason}")
        _decide(call, state=State.WITHDRAWN, result=why, approver=approver)
        return None
    if url := connect_url_if_needed(finished.tool, call.user_id):
        raise Conflict(
            f"{call.user} has yet to connect their account, at {settings.TOOLCRIB_URL}{url}"
        )
    agreed: dict[str, Any] = {
        "arguments": finished.arguments,
        "stored": call.stored,
        "edited": call.edited or finished.arguments != call.arguments,
        "approvers": approvers_of(finished.tool),
    }
    if finished.arguments != call.arguments:  # What was looked up may be of another record.
        agreed |= {"effect": None, "looked_up_at": None}
    if reason is not None and not approver:
        agreed["reason"] = storable(reason)
    if finished.tool.approvers and not approver:
        if call.confirmed_at:
            raise AlreadyDecided
        now = timezone.now()
        _decide(call, confirmed_at=now, notify_at=now, **agreed)
        return None
    decision = {"approver": approver, "decided_at": timezone.now(), "run_by": turn}
    _decide(call, state=State.RUNNING, read_only=finished.tool.read_only, **agreed, **decision)
    return Ticket(call, finished)


def decline(call: Call, *, by: User, reason: str = "") -> None:
    """Decline a waiting call, storing who did so and why as its result."""
    approver = _approver(call, by)
    who = f"The approver {approver}" if approver else "The user"
    result = f"Not run. {who} declined this call." + (f" They said: {reason}" if reason else "")
    decision = {"approver": approver, "decided_at": timezone.now()}
    _decide(call, state=State.DECLINED, result=storable(result), **decision)


def expire(calls: QuerySet[Call]) -> None:
    """Withdraw any of the calls that has waited too long for approval."""
    old = calls.filter(state=State.WAITING, created__lt=oldest_valid())
    withdraw(old, why="The request for approval expired.")


def connect_url_if_needed(tool: Tool, user_id: int) -> str:
    """The URL where the user must connect an account to use the tool, or "" if not needed."""
    credential = getattr(tool.source, "credential", None)
    if credential is None or credential.kind not in Credential.PERSONAL:
        return ""
    is_connected = personal.connected_users(credential).filter(pk=user_id).exists()
    return "" if is_connected else personal.connect_url(tool.source)


def _approver(call: Call, by: User) -> str:
    """Check that `by` may decide the call, and return their username ("" for its own user)."""
    if call.state != State.WAITING or not (by.pk == call.user_id or approvable_by(by, [call])):
        raise AlreadyDecided
    return "" if by.pk == call.user_id else by.username


def _checked_again(call: Call, tool: Tool | None, edit: str | None) -> FinishedCall | Rejected:
    """Validate a waiting call, or its edit, against the current grants, rules and tool."""
    if (why := why_unrunnable(call, tool)) or tool is None:
        return Rejected(why)
    arguments = (call.arguments or {}) if edit is None else parse_strictly(edit)
    finished = arguments if isinstance(arguments, Rejected) else check(tool, arguments)
    finished = with_files(finished, call)
    if isinstance(finished, Rejected) and edit is not None:
        raise InvalidEdit(finished.reason)
    return finished


def oldest_valid() -> datetime:
    """The time before which a request for approval has expired."""
    return timezone.now() - timedelta(hours=settings.TOOLCRIB_APPROVAL_HOURS)


def _decide(call: Call, **fields: Any) -> None:
    """Store a decision on a waiting call. Raises `AlreadyDecided` if another came first."""
    same = Call.objects.filter(pk=call.pk, confirmed_at=call.confirmed_at)
    if not same.filter(state=State.WAITING, created__gte=oldest_valid()).update(**fields):
        expire(same)
        raise AlreadyDecided
    vars(call).update(fields)
