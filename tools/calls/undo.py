"""Undoing writes and reviving withdrawn calls, by creating new calls without a model.

The new calls go through the gate, and always wait for approval.
"""

from collections.abc import Callable, Collection
from typing import Any
from uuid import UUID

from tools import db
from tools.calls import gate
from tools.calls.arguments import Draft
from tools.errors import Conflict, NotFound
from tools.models import Call, Channel, User
from tools.text import compact

State = Call.State

_STANDING = (*Call.OPEN, State.DONE, State.UNKNOWN)  # A call in another state may be made anew.


def undo(user: User, ids: Collection[UUID]) -> list[Call]:
    """Create waiting calls that restore the values which the given writes overwrote, last first."""

    def restoring(call: Call) -> dict[str, Any]:
        if not call.can_undo or call.arguments is None or call.effect is None:
            raise Conflict(
                f"The call to {call.name} can't be undone: its earlier values are unknown."
            )
        return {**call.arguments, **call.effect["before"]}

    return _make_from(user, ids, Channel.UNDO, restoring, order="-sent_at")


def bring_back(user: User, ids: Collection[UUID]) -> list[Call]:
    """Create waiting copies of the user's withdrawn calls, in their original order."""

    def same(call: Call) -> dict[str, Any]:
        if not call.can_bring_back or call.arguments is None:
            raise Conflict(f"The call to {call.name} was not withdrawn, or is no longer kept.")
        return dict(call.arguments)

    return _make_from(user, ids, Channel.AGAIN, same, order="created")


def _make_from(
    user: User,
    ids: Collection[UUID],
    channel: Channel,
    arguments_for: Callable[[Call], dict[str, Any]],
    *,
    order: str,
) -> list[Call]:
    """Create a waiting call from each of the user's given calls, atomically and idempotently."""
    with db.user_lock(user.pk):
        own = Call.objects.filter(user=user, pk__in=ids).select_related("user", "workspace")
        earlier = list(own.order_by(order))
        if len(earlier) < len(set(ids)):
            raise NotFound("There is no such call.")
        # However often a call is brought back, each copy stands for the first.
        firsts = {c: c.parent if c.channel == channel == Channel.AGAIN else c.pk for c in earlier}
        standing = Call.objects.filter(channel=channel, state__in=_STANDING)
        made, new = {c.parent: c for c in standing.filter(parent__in=firsts.values())}, []
        for call, first in firsts.items():
            if first not in made:
                made[first] = _derived_call(call, channel, arguments_for(call))
                made[first].parent = first
                new.append(made[first])
        Call.objects.bulk_create(new, batch_size=200)
    return list(dict.fromkeys(made[first] for first in firsts.values()))


def _derived_call(earlier: Call, channel: Channel, arguments: dict[str, Any]) -> Call:
    origin = gate.Origin.after(earlier, channel)
    tool = origin.permitted().tools.get(earlier.name)
    if why := gate.why_unrunnable(earlier, tool):
        raise Conflict(f"{earlier.name}: {why}")
    draft = Draft(earlier.name, fragments=[compact(arguments)])
    [call], _ = gate.judge([draft], origin=origin)
    if call.state == State.INVALID:
        raise Conflict(f"{call.name}: {call.result}")
    call.state = State.WAITING
    if channel == Channel.UNDO:
        call.reason = f"To undo the call of {earlier.created:%Y-%m-%d}."
    return call
