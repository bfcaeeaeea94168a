"""Feeds successful calls, and the messages that led to them, to selection in batches."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

from celery import shared_task
from django.conf import settings
from django.db.models import (
    DurationField,
    Exists,
    ExpressionWrapper,
    F,
    OuterRef,
    Q,
    Value,
    Window,
)
from django.db.models.functions import Coalesce, RowNumber
from django.utils import timezone

from assistant.conversations.branches import OUTLINE, question_behind
from assistant.models import Conversation, Message
from selection import examples, lessons
from tools.models import Call, Channel

BATCH = 1000  # The newest. A busier site learns from a sample.
LOOK_BACK = timedelta(days=7)  # As long as an approval waits by default.


@shared_task
def learn() -> None:
    # Also catches a conversation that went with its user, or while the last batch was embedded.
    examples.forget(~Q(Exists(Conversation.objects.filter(pk=OuterRef("conversation_id")))))
    if settings.TOOLCRIB_SELECTION_LEARNS:
        lessons.learn(successes=new_successes())


def requests_behind(replies: Mapping[UUID, UUID]) -> dict[UUID, str]:
    """Map each reply's id to the text of the user message that it answered.

    `replies` maps the replies' ids to those of their conversations.
    """
    outlines = defaultdict(list)
    messages = Message.objects.filter(conversation__in=set(replies.values()))
    for row in messages.values_list(*OUTLINE, "conversation", named=True):
        outlines[row.conversation].append(row)
    found = {reply: question_behind(outlines[within], reply) for reply, within in replies.items()}
    ids = {reply: row.id for reply, row in found.items() if row}
    texts = dict(Message.objects.filter(id__in=ids.values()).values_list("id", "text"))
    return {reply: texts.get(id, "") for reply, id in ids.items()}


def new_successes() -> list[lessons.Success]:
    oldest = timezone.now() - LOOK_BACK
    since = max(lessons.last_learned() or oldest, oldest)
    done = Call.objects.filter(state=Call.State.DONE, tool__isnull=False, channel=Channel.CHAT)
    # By when they ended: a slow call may still be running when a later one is learned from.
    took = Coalesce("milliseconds", 0.0) * Value(timedelta(milliseconds=1))
    started = Coalesce("decided_at", "created")
    done = done.annotate(ended=started + ExpressionWrapper(took, DurationField()))
    age = Window(RowNumber(), partition_by=[F("user"), F("tool")], order_by="-created")
    newest = (
        done.filter(ended__gt=since, created__gt=oldest)
        .annotate(age=age)
        .filter(age__lte=lessons.LESSONS_A_USER_AND_TOOL)
        .order_by("-created")
    )
    batch = done.filter(pk__in=list(newest.values_list("pk", flat=True)[:BATCH]))
    fields = ("pk", "tool", "user", "workspace", "ended", "reply")
    rows: list[tuple[Any, Any, Any, Any, Any, Any]] = list(batch.values_list(*fields))
    texts = requests_behind({row[5]: row[3] for row in rows})
    return [lessons.Success(*row[:5], text) for row in rows if (text := texts.get(row[5]))]
