"""Stores admins' example requests, and deletes what was learned from deleted conversations."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from selection.models import MAX_EXAMPLE_CHARACTERS, Example, Lesson
from tools.db import storable
from tools.registry.cache import bump_version
from tools.signals import announce_change


def add_examples(
    *, requests: Iterable[tuple[int, str]], conversation_id: UUID | None = None
) -> int:
    """Store (tool id, request text) pairs as examples, skipping repeats. Return the count."""
    wanted = dict.fromkeys(
        (tool, storable(request).strip()[:MAX_EXAMPLE_CHARACTERS]) for tool, request in requests
    )
    stored = Example.objects.filter(tool__in={tool for tool, _ in wanted})
    known = set(stored.values_list("tool", "text"))
    new = [
        Example(tool_id=tool, text=request, conversation_id=conversation_id)
        for tool, request in wanted
        if request and (tool, request) not in known
    ]
    Example.objects.bulk_create(new, batch_size=1000)
    announce_change()
    return len(new)


def forget_conversation(conversation_id: UUID) -> None:
    """Delete the lessons and example requests that were taken from a conversation."""
    forget(Q(conversation_id=conversation_id))


def forget(conversations: Q) -> None:
    """Delete the lessons and example requests whose `conversation_id` matches a filter."""
    taken = Q(conversation_id__isnull=False) & conversations
    if Lesson.objects.filter(taken).delete()[0]:
        transaction.on_commit(bump_version)
    if Example.objects.filter(taken).delete()[0]:
        announce_change()
