"""Feeds successful calls, and the messages that led to them, to selection in batches."""

from datetime import timedelta

from celery import shared_task
from django.conf import settings
from django.db.models import (
    DurationField,
    Exists,
    ExpressionWrapper,
    F,
    OuterRef,
    Q,
    Subquery,
    Value,
    Window,
)
from django.db.models.functions import Coalesce, RowNumber
from django.utils import timezone

from assistant.models import Conversation, Message
from selection import examples, lessons
from tools.models import Call

BATCH = 1000  # The newest. A busier site learns from a sample.
LOOK_BACK = timedelta(days=7)  # As long as an approval waits by default.


@shared_task
def learn() -> None:
    # Also catches a conversation that went with its user, or while the last batch was embedded.
    examples.forget(~Q(Exists(Conversation.objects.filter(pk=OuterRef("conversation_id")))))
    if settings.TOOLCRIB_SELECTION_LEARNS:
        lessons.learn(successes=new_successes())


def request_behind_call() -> Subquery:
    """For a query on calls: the text of the user's last message before each."""
    earlier = Message.objects.filter(
        conversation=OuterRef("conversation_id"),
        role=Message.Role.USER,
        created__lte=OuterRef("created"),
    )
    return Subquery(earlier.order_by("-number").values("text")[:1])


def new_successes() -> list[lessons.Success]:
    oldest = timezone.now() - LOOK_BACK
    since = max(lessons.last_learned() or oldest, oldest)
    done = Call.objects.filter(
        state=Call.State.DONE, tool__isnull=False, conversation_id__isnull=False, parent=None
    )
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
    rows = batch.values_list(
        "pk", "tool", "user", "conversation_id", "ended", request_behind_call()
    )
    return [lessons.Success(*row) for row in rows if row[-1]]
