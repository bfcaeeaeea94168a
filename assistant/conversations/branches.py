"""A conversation is a tree of messages. People and the model see one branch of it.

The current branch ends at the message with the latest `visited`, which is always a leaf. Messages
with the same parent are versions of each other.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from uuid import UUID

from django.db.models.functions import Now

from assistant.models import Conversation, Message

Row = TypeVar("Row", bound=Any)

OUTLINE = ("number", "id", "parent", "visited", "role")


def last_message(conversation: Conversation) -> UUID:
    """The id of the last message of the conversation's current branch."""
    return conversation.messages.values_list("id", flat=True).latest("visited", "number")


def outline(conversation: Conversation) -> list[Any]:
    """The ids, parents and roles of all the conversation's messages, oldest first."""
    return list(conversation.messages.values_list(*OUTLINE, named=True))


def make_current(message: UUID) -> None:
    """Make the branch that ends at this message the conversation's current one."""
    Message.objects.filter(id=message).update(visited=Now())


def branch(rows: Sequence[Row], *, end: UUID | None) -> list[Row]:
    """Pick from a conversation's messages the chain that leads from the first one to `end`."""
    by_id, found = {row.id: row for row in rows}, []
    while end in by_id:
        found.append(by_id[end])
        end = by_id[end].parent
    return found[::-1]


def current_branch(rows: Sequence[Row]) -> list[Row]:
    return branch(rows, end=_last_visited(rows))


def end_below(rows: Sequence[Row], message: UUID) -> UUID | None:
    """The id of the last message of the most recently shown branch that contains `message`.

    None if `message` is not among the rows.
    """
    below: dict[UUID, Row] = {}
    for row in rows:  # A parent comes before its children.
        if row.id == message or row.parent in below:
            below[row.id] = row
    return _last_visited(below.values())


def question_behind(rows: Sequence[Row], message: UUID | None) -> Row | None:
    """The latest user message at or before `message` on its branch, or None."""
    earlier = reversed(branch(rows, end=message))
    return next((row for row in earlier if row.role == Message.Role.USER), None)


def _last_visited(rows: Iterable[Any]) -> UUID | None:
    last = max(rows, key=lambda row: (row.visited, row.number), default=None)
    return last.id if last else None
