"""Stores lessons: the vectors of messages that led to successful tool calls.

A lesson affects only its own user's rankings. Otherwise anyone could try a phrase, and see from the
ranks whether someone else had used it. Only each tool's number of users is shared.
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
LESSONS_PER_USER = 100
POPULAR_USERS = 15  # A tool that this many people use gains a whole level of use, and no more.


class Success(NamedTuple):
    """A successful tool call, and the user's message that led to the call."""

    call: UUID
    tool_id: int
    user_id: int
    conversation_id: UUID
    called: datetime
    message: str


class LessonCounts(NamedTuple):
    """How many users each tool has, and a version stamp of each user's lessons."""

    people: Mapping[int, int]  # For each tool's id, how many have lessons for it.
    stamps: Mapping[int, tuple[int, datetime]]  # By user's id. It changes with their lessons.

    def popularity(self, tool_ids: Sequence[int]) -> Floats:
        """Score each tool from 0 to 1 by its number of users, on a logarithmic scale."""
        people = np.array([self.people.get(pk, 0) for pk in tool_ids], dtype=np.float32)
        levels: Floats = np.log1p(people.clip(max=POPULAR_USERS)) / np.log1p(
            np.float32(POPULAR_USERS)
        )
        return levels


def learn(*, successes: Sequence[Success]) -> None:
    """Store a lesson for each successful call: its tool, and the vector of the message behind it.

    Each user's oldest lessons beyond the limits are deleted.
    """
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
        _keep_newest(LESSONS_PER_USER, of_each=["user"])
        bump_version()


def last_learned() -> datetime | None:
    """Return the time of the newest call that has a lesson, or None if there are no lessons."""
    return _current_lessons().order_by("called").values_list("called", flat=True).last()


def count_lessons() -> LessonCounts:
    """Count the stored lessons by tool and by user."""
    people = _current_lessons().values_list("tool").annotate(Count("user", distinct=True))
    stamps = _current_lessons().values_list("user").annotate(Count("pk"), Max("called"))
    return LessonCounts(dict(people), {user: (count, newest) for user, count, newest in stamps})


def lessons_of(user_id: int) -> Lessons | None:
    """Load a user's lessons for the ranker, or return None if the user has none."""
    rows = list(_current_lessons().filter(user=user_id).values_list("tool__name", "vector"))
    vectors = np.array([vector for _, vector in rows], dtype=np.float32)
    return Lessons([name for name, _ in rows], vectors) if rows else None


def _current_lessons() -> QuerySet[Lesson]:
    """Select the lessons that were embedded with the current embedding model."""
    return Lesson.objects.filter(model=settings.TOOLCRIB_EMBEDDING_MODEL)


def _keep_newest(count: int, *, of_each: list[str]) -> None:
    """Delete all but the newest `count` lessons for each combination of the `of_each` fields."""
    age = Window(RowNumber(), partition_by=[F(field) for field in of_each], order_by="-called")
    surplus = Lesson.objects.annotate(age=age).filter(age__gt=count)
    Lesson.objects.filter(pk__in=surplus.values("pk")).delete()
