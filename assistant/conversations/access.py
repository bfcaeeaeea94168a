"""Fetching an object and checking access to it, in one step. Forbidden and missing look alike."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from django.db.models import Exists, Q, QuerySet

from assistant.models import Conversation, Turn
from tools.calls.approvals import approvable_by
from tools.errors import NotFound
from tools.models import Call, User


def conversations_of(user: User) -> QuerySet[Conversation]:
    return Conversation.objects.filter(user=user).select_related("workspace")


def conversation_to_read(user: User, id: UUID) -> Conversation:
    """Fetch a conversation that the user may see and export, or raise NotFound."""
    return _one(conversations_of(user), id)


def conversation_to_change(user: User, id: UUID) -> Conversation:
    """Fetch a conversation that the user owns, and so may change, or raise NotFound."""
    conversation = _one(conversations_of(user), id)
    conversation.user = conversation.workspace.user = user
    return conversation


def _one(conversations: QuerySet[Conversation], id: UUID) -> Conversation:
    try:
        return conversations.get(pk=id)
    except Conversation.DoesNotExist:
        raise NotFound("There is no such conversation.") from None


def find_by_client_thread(user: User, thread: str) -> Conversation | None:
    """Find the user's conversation by an AG-UI thread id: ours, or one that the client chose."""
    with suppress(ValueError, NotFound):
        return conversation_to_change(user, UUID(thread))
    return conversations_of(user).filter(client_thread=thread).first()


def access_turn(user: User, id: UUID) -> Turn:
    """Fetch a turn of one of the user's conversations, or raise NotFound."""
    return _turn(id, Q(conversation__user=user))


def turn_to_stop(user: User, id: UUID) -> Turn:
    """Fetch a turn that the user may stop: their own, or one running calls that they approved."""
    approved = Call.objects.filter(run_by=id, state=Call.State.RUNNING, approver=user.username)
    return _turn(id, Q(user=user) | Q(Exists(approved)))


def _turn(id: UUID, allowed: Q) -> Turn:
    try:
        return Turn.objects.get(allowed, pk=id)
    except Turn.DoesNotExist:
        raise NotFound("There is no such turn.") from None


def access_approvals(user: User, ids: Collection[UUID]) -> list[Call]:
    """Fetch calls that the user made or may approve, in the order shown, or raise NotFound."""
    found = Call.objects.filter(pk__in=ids).select_related("user", "workspace")
    calls = list(found.order_by("created", "position"))
    others = [c for c in calls if c.user_id != user.pk]
    if len(calls) < len(set(ids)) or len(approvable_by(user, others)) < len(others):
        raise NotFound("There is no such approval.")
    return calls
