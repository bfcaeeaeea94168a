"""Requests that tools serve: examples from admins, and lessons from successful calls."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, Window
from django.db.models.functions import RowNumber

from selection.embedding import Embedder
from selection.models import MAX_EXAMPLE_CHARACTERS, Example, Lesson
from selection.ranking import text
from selection.refresh import lessons_in_use
from tools.db import storable
from tools.signals import announce_change

LESSONS_A_USER_AND_TOOL = 5
LESSONS_A_USER = 200
LESSONS_A_TOOL = 50


class Success(NamedTuple):
    """A call that ran, and the message that led to it."""

    call: UUID
    tool_id: int
    user_id: int
    conversation_id: UUID
    called: datetime
    message: str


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


def learn(*, successes: Sequence[Success]) -> None:
    if not successes:
        return
    model = settings.TOOLCRIB_EMBEDDING_MODEL
    embedder = Embedder(model)
    vectors = {said: embedder.embed(text.abridge(said)) for said in {s.message for s in successes}}
    lessons = [
        Lesson(
            call=call,
            tool_id=tool,
            user_id=user,
            conversation_id=conversation_id,
            called=called,
            model=model,
            vector=vectors[message],
        )
        for call, tool, user, conversation_id, called, message in successes
    ]
    with transaction.atomic():
        Lesson.objects.exclude(model=model).delete()
        Lesson.objects.bulk_create(lessons, ignore_conflicts=True)
        _keep_newest(LESSONS_A_USER_AND_TOOL, of_each=["user", "tool"])
        _keep_newest(LESSONS_A_USER, of_each=["user"])
        _keep_newest(LESSONS_A_TOOL, of_each=["tool"])
        announce_change()


def last_learned() -> datetime | None:
    return lessons_in_use().order_by("called").values_list("called", flat=True).last()


def forget_conversation(conversation_id: UUID) -> None:
    forget(Q(conversation_id=conversation_id))


def forget(conversations: Q) -> None:
    """Delete the lessons and examples whose `conversation_id` meets this condition."""
    taken = Q(conversation_id__isnull=False) & conversations
    if sum(rows.filter(taken).delete()[0] for rows in (Lesson.objects, Example.objects)):
        announce_change()


def _keep_newest(count: int, *, of_each: list[str]) -> None:
    age = Window(RowNumber(), partition_by=[F(field) for field in of_each], order_by="-called")
    surplus = Lesson.objects.annotate(age=age).filter(age__gt=count)
    Lesson.objects.filter(pk__in=surplus.values("pk")).delete()
