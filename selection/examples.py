"""Example requests that admins add, and forgetting what came from a deleted conversation."""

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
    """Store each new pair of a tool's id and a request. Returns how many were new."""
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
    forget(Q(conversation_id=conversation_id))


def forget(conversations: Q) -> None:
    """Delete the lessons and examples whose `conversation_id` meets this condition."""
    taken = Q(conversation_id__isnull=False) & conversations
    if Lesson.objects.filter(taken).delete()[0]:
        transaction.on_commit(bump_version)
    if Example.objects.filter(taken).delete()[0]:
        announce_change()
