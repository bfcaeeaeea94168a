"""A conversation is a tree of messages. People and the model see one branch of it.

The current branch ends at the message with the latest `visited`, which is always a leaf.
"""

from collections.abc import Sequence
from typing import Any, TypeVar
from uuid import UUID

from django.db.models.functions import Now

from assistant.models import Conversation, Message

Row = TypeVar("Row", bound=Any)


def last_message(conversation: Conversation) -> Message:
    """The end of the current branch."""
    return conversation.messages.only("id", "parent", "role").latest("visited", "number")


def make_current(message: UUID) -> None:
    """Show the branch that ends at this message."""
    Message.objects.filter(id=message).update(visited=Now())


def branch(rows: Sequence[Row], *, end: UUID | None) -> list[Row]:
    """Of a conversation's messages, those from the first one to `end`."""
    by_id, found = {row.id: row for row in rows}, []
    while end in by_id:
        found.append(by_id[end])
        end = by_id[end].parent
    return found[::-1]
