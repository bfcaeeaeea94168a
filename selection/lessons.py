"""What selection learns from successful calls.

A person's words count only in their own rankings: otherwise anyone could try a phrase, and see
from the ranks whether someone else had used it. Only the count of people who use a tool is shared.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import Count, F, Max, QuerySet, Window
from django.db.models.functions import RowNumber

from selection.embedding import Embedder, Floats
from selection.models import Lesson
from selection.ranking import text
from selection.ranking.reading import DialogueReader
from selection.ranking.signals import Lessons
from tools.registry.cache import bump_version

LESSONS_A_USER_AND_TOOL = 5
LESSONS_A_USER = 100
CROWD = 15  # A tool that this many people use gains a whole level of use, and no more.


class Success(NamedTuple):
    """A call that ran, and the message that led to it."""

    call: UUID
    tool_id: int
    user_id: int
    conversation_id: UUID
    called: datetime
    message: str


class LessonCounts(NamedTuple):
    people: Mapping[int, int]  # For each tool's id, how many have lessons for it.
    stamps: Mapping[int, tuple[int, datetime]]  # By user's id. It changes with their lessons.

    def popularity(self, tool_ids: Sequence[int]) -> Floats:
        people = np.array([self.people.get(pk, 0) for pk in tool_ids], dtype=np.float32)
        levels: Floats = np.log1p(people.clip(max=CROWD)) / np.log1p(np.float32(CROWD))
        return levels


def learn(*, successes: Sequence[Success]) -> None:
    if not successes:
        return
    model = settings.TOOLCRIB_EMBEDDING_MODEL
    reader = DialogueReader(Embedder(model))
    lessons = [
        Lesson(
            call=call,
            tool_id=tool,
            user_id=user,
            conversation_id=conversation_id,
            called=called,
            model=model,
            vector=reader.vector(text.abridge(message)),
        )
        for call, tool, user, conversation_id, called, message in successes
    ]
    with transaction.atomic():
        Lesson.objects.exclude(model=model).delete()
        Lesson.objects.bulk_create(lessons, ignore_conflicts=True)
        _keep_newest(LESSONS_A_USER_AND_TOOL, of_each=["user", "tool"])
        _keep_newest(LESSONS_A_USER, of_each=["user"])
        bump_version()


def last_learned() -> datetime | None:
    return _in_use().order_by("called").values_list("called", flat=True).last()


def current_usage() -> LessonCounts:
    people = _in_use().values_list("tool").annotate(Count("user", distinct=True))
    stamps = _in_use().values_list("user").annotate(Count("pk"), Max("called"))
    return LessonCounts(dict(people), {user: (count, newest) for user, count, newest in stamps})


def lessons_of(user_id: int) -> Lessons | None:
    rows = list(_in_use().filter(user=user_id).values_list("tool__name", "vector"))
    vectors = np.array([vector for _, vector in rows], dtype=np.float32)
    return Lessons([name for name, _ in rows], vectors) if rows else None


def _in_use() -> QuerySet[Lesson]:
    return Lesson.objects.filter(model=settings.TOOLCRIB_EMBEDDING_MODEL)


def _keep_newest(count: int, *, of_each: list[str]) -> None:
    age = Window(RowNumber(), partition_by=[F(field) for field in of_each], order_by="-called")
    surplus = Lesson.objects.annotate(age=age).filter(age__gt=count)
    Lesson.objects.filter(pk__in=surplus.values("pk")).delete()
