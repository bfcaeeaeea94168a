"""Finding the calls that wait for a person, and what each of them is waiting for."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, Q, QuerySet

from tools.calls.approvals import approvable_by, connect_url_if_needed, current_tools, oldest_valid
from tools.calls.arguments import Rejected, check
from tools.calls.gate import approvers_of, why_unrunnable
from tools.models import Call, Rule, User

# What `approvable_by` and `statuses_of` read. Arguments can be megabytes, so they are left out.
_BRIEF = ("user", "assistant_id", "name", "tool", "tool_fingerprint", "state", "confirmed_at")
_BRIEF_TOO = ("workspace__expires", "run_by", "read_only", "sent_at", "looked_up_at")


class ApprovalStatus(NamedTuple):
    """Who must approve a waiting call under the current rules, and anything that prevents it."""

    description: str  # Its tool's.
    approvers: list[str]  # The groups that a second approver must be in. Usually none.
    problem: str  # Why it can't be approved, if it can't.
    connect_url: str = ""  # Where its user can mend that by connecting their account.


def waiting_for(user: User) -> list[Call]:
    """List the waiting calls that the user made or may approve, without loading arguments.

    The oldest come first, but those that the user has passed on to approvers come last.
    Every open chat page asks this, so it is one query unless the user is an approver.
    """
    is_approver = Exists(Rule.objects.filter(approvers__user=user))
    waiting = Call.objects.filter(state=Call.State.WAITING, created__gte=oldest_valid())
    calls = brief(waiting.filter(Q(user=user) | Q(is_approver, confirmed_at__isnull=False)))
    mine = [call for call in calls if call.user_id == user.pk] + approvable_by(user, calls)
    place = {call.pk: at for at, call in enumerate(calls)}
    return sorted(mine, key=lambda call: (_is_passed_on(call, by=user), place[call.pk]))


def under_way_for(user: User) -> list[Call]:
    """List the approved, still running calls that the user made or approved."""
    mine = Q(user=user) | Q(approver=user.username)
    return brief(Call.objects.filter(mine, state=Call.State.RUNNING, decided_at__isnull=False))


def count_to_decide(user: User) -> int:
    return sum(not _is_passed_on(call, by=user) for call in waiting_for(user))


def _is_passed_on(call: Call, *, by: User) -> bool:
    return call.user_id == by.pk and call.confirmed_at is not None


def brief(calls: QuerySet[Call]) -> list[Call]:
    """Fetch the calls oldest first, without their arguments or results."""
    calls = calls.select_related("workspace").only(*_BRIEF, *_BRIEF_TOO)
    return list(calls.order_by("created", "position"))


def statuses_of(calls: Collection[Call]) -> dict[UUID, ApprovalStatus]:
    """Map each call's id to who must approve it now, and any reason that it can't be approved."""
    tools, approvers_in = current_tools(calls), cache(_two_approvers)
    where_to_connect = cache(connect_url_if_needed)
    limited = [id for id, tool in tools.items() if tool and any(r.arguments for r in tool.rules)]
    arguments = dict(Call.objects.filter(pk__in=limited).values_list("pk", "arguments"))

    def status(call: Call) -> ApprovalStatus:
        tool = tools[call.pk]
        groups = approvers_of(tool) if tool else []
        problem, url = why_unrunnable(call, tool), ""
        if tool and not problem and (given := arguments.get(call.pk)) is not None:
            checked = check(tool, given)
            problem = checked.reason if isinstance(checked, Rejected) else ""
        if problem:
            problem += " This call can no longer run."
        elif tool and (url := where_to_connect(tool, call.user_id)):
            problem = f"This needs its user's own account at {tool.source}, which is not connected."
        elif groups and not approvers_in(*groups) - {call.user_id}:
            named = " and also in ".join(groups)
            problem = f"Nobody can approve this call, as nobody else is in {named}. Ask an admin."
        description = tool.description if tool and tool.pk == call.tool_id else ""
        if call.state != Call.State.WAITING:
            problem = url = ""
        return ApprovalStatus(description, groups, problem, url)

    return {call.pk: status(call) for call in calls}


def is_file_to_approve(item: UUID, *, approver: User) -> bool:
    """Whether the stored file is an argument of a call that waits for this approver."""
    ids = [call.pk for call in waiting_for(approver)]
    given = [{"id": str(item), "role": "given"}]
    return Call.objects.filter(pk__in=ids, stored__contains=given).exists()


def _two_approvers(*groups: str) -> set[int]:
    """The ids of up to two active users who are each in all of the named groups.

    Two are enough to tell whether someone besides the requester can approve.
    """
    members = User.objects.filter(is_active=True)
    for name in groups:
        members = members.filter(groups__name=name)
    return set(members.values_list("pk", flat=True)[:2])
