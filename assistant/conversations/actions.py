"""Searching and renaming conversations."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from assistant.conversations import access
from assistant.models import Conversation, Message
from tools.models import User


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
