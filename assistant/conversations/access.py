"""Fetching an object and checking who owns it are one step. Forbidden and missing look alike."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from django.db.models import QuerySet
from rest_framework.exceptions import NotFound

from assistant.models import Conversation, Turn
from tools.calls.approvals import approvable_by
from tools.models import Call, User


def conversations_of(user: User) -> QuerySet[Conversation]:
    return Conversation.objects.filter(user=user)


def access_conversation(user: User, id: UUID) -> Conversation:
    try:
        return conversations_of(user).get(pk=id)
    except Conversation.DoesNotExist:
        raise NotFound("There is no such conversation.") from None


def find_by_client_thread(user: User, thread: str) -> Conversation | None:
    """The conversation that an AG-UI client means: by our id, or by one that the client chose."""
    with suppress(ValueError, NotFound):
        return access_conversation(user, UUID(thread))
    return conversations_of(user).filter(client_thread=thread).first()


def access_turn(user: User, id: UUID) -> Turn:
    try:
        return Turn.objects.get(pk=id, conversation__user=user)
    except Turn.DoesNotExist:
        raise NotFound("There is no such turn.") from None


def access_approvals(user: User, ids: Collection[UUID]) -> list[Call]:
    """Calls that are the user's own, or that they are a second approver of."""
    calls = list(Call.objects.filter(pk__in=ids).select_related("user").order_by("position"))
    others = [c for c in calls if c.user_id != user.pk]
    if len(calls) < len(set(ids)) or len(approvable_by(user, others)) < len(others):
        raise NotFound("There is no such approval.")
    return calls
