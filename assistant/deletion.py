"""Deleting conversations, at their user's request or past the retention period.

That period also holds for the text of calls without a conversation: MCP clients' and "Try it".
"""

from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from assistant.models import Conversation, Turn
from assistant.turns import store
from assistant.turns.lock import exclusively
from selection.examples import forget_conversation
from tools.calls import dispatch
from tools.models import Call
from tools.results import storage


def delete(conversation: Conversation) -> None:
    """Remove its text and files. Turns and calls stay as bare figures, for budgets and the log."""
    with exclusively(conversation.user):
        for turn in conversation.turns.filter(state=Turn.State.RUNNING).select_for_update():
            store.close(turn, Turn.State.CANCELLED)
        calls = Call.objects.filter(conversation_id=conversation.pk)
        dispatch.withdraw(calls, why="The conversation was deleted.")
        _erase_text(calls)
        storage.delete_owned_by(conversation.pk)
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
        alone = Call.objects.filter(conversation_id=None, created__lt=cutoff)
        ended = alone.exclude(state__in=Call.OPEN).exclude(decided_at__gte=cutoff)
        _erase_text(ended.exclude(result=""))


def _erase_text(calls: QuerySet[Call]) -> None:
    calls.filter(approver="").update(arguments=None)  # What a second person decided is kept.
    calls.update(written="", timeline=b"", result="", preview="", stored=[])
