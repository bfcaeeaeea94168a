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


def access_conversation(user: User, id: UUID) -> Conversation:
    """Fetch one of the user's own conversations, or raise NotFound."""
    try:
        conversation = conversations_of(user).get(pk=id)
    except Conversation.DoesNotExist:
        raise NotFound("There is no such conversation.") from None
    conversation.user = conversation.workspace.user = user
    return conversation


def find_by_client_thread(user: User, thread: str) -> Conversation | None:
    """Find the user's conversation by an AG-UI thread id: ours, or one that the client chose."""
    with suppress(ValueError, NotFound):
        return access_conversation(user, UUID(thread))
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
