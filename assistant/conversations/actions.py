"""Finding, renaming and deleting conversations."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from assistant.conversations import access
from assistant.models import Conversation, Message, Turn
from assistant.turns import store
from assistant.turns.start import exclusively
from selection.examples import forget_conversation
from tools.calls import dispatch
from tools.models import Call, User


def search(user: User, words: str) -> QuerySet[Conversation]:
    """The user's conversations that mention `words`, the most recent first."""
    found = access.conversations_of(user).order_by("-updated")
    if not words:
        return found
    mentions = Message.objects.filter(conversation=OuterRef("pk"), text__icontains=words)
    return found.filter(Q(title__icontains=words) | Exists(mentions))


def rename(conversation: Conversation, *, title: str) -> None:
    conversation.title = title
    Conversation.objects.filter(pk=conversation.pk).update(title=title)


def delete(conversation: Conversation) -> None:
    """Remove its text and files. Turns and calls stay as bare figures, for budgets and the log."""
    with exclusively(conversation.user):
        for turn in conversation.turns.filter(state=Turn.State.RUNNING).select_for_update():
            store.close(turn, Turn.State.CANCELLED)
        calls = Call.objects.filter(thread=conversation.pk)
        dispatch.withdraw(calls, why="The conversation was deleted.")
        calls.update(written="", timeline=b"", arguments=None, result="")
        conversation.turns.update(error="", notices=[])
        forget_conversation(conversation.pk)
        conversation.delete()


def delete_past_retention() -> None:
    if days := settings.TOOLCRIB_RETENTION_DAYS:
        cutoff = timezone.now() - timedelta(days=days)
        old = Conversation.objects.filter(updated__lt=cutoff)
        for conversation in old.select_related("user").iterator():
            with exclusively(conversation.user):
                if old.filter(pk=conversation.pk).exists():  # It may just have had a message.
                    delete(conversation)
