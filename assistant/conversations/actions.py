"""Searching and renaming conversations."""

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce, Concat, StrIndex, Substr, Upper

from assistant.conversations import access
from assistant.models import Conversation, Message
from tools.models import StoredItem, User

MOST_WORDS = 8
EXCERPT_CHARACTERS, EXCERPT_LEAD = 120, 24


def search(user: User, query: str) -> QuerySet[Conversation]:
    """Find the user's conversations that have every word in a title, message or file name.

    Files count whether they were attached, returned by a tool or saved by code. The most recent
    come first. Each has a `match`, which shows where a word was found.
    """
    found = access.conversations_of(user).exclude(kind=Conversation.Kind.TASK).order_by("-updated")
    words = sorted(dict.fromkeys(query.split()), key=len, reverse=True)[:MOST_WORDS]
    if not words:
        return found
    matches = []
    for word in words:
        messages = Message.objects.filter(conversation=OuterRef("pk"), text__icontains=word)
        files = StoredItem.objects.filter(
            workspace=OuterRef("pk"), kind=StoredItem.Kind.FILE, name__icontains=word
        )
        found = found.filter(Q(title__icontains=word) | Exists(messages) | Exists(files))
        matches += [_excerpt(messages, word), Subquery(files.values("name")[:1])]
    return found.annotate(match=Coalesce(*matches, Value(""), output_field=TextField()))


def _excerpt(messages: QuerySet[Message], word: str) -> Subquery:
    """A subquery for an excerpt around the word, from the first of these messages."""
    start = StrIndex(Upper("text"), Upper(Value(word))) - EXCERPT_LEAD
    later = Concat(Value("…"), Substr("text", start, EXCERPT_CHARACTERS), output_field=TextField())
    excerpt = Case(
        When(start__gt=1, then=later),
        default=Substr("text", 1, EXCERPT_CHARACTERS),
        output_field=TextField(),
    )
    return Subquery(messages.alias(start=start).values(excerpt=excerpt)[:1])


def rename(conversation: Conversation, *, title: str) -> None:
    conversation.title = title
    Conversation.objects.filter(pk=conversation.pk).update(title=title)
