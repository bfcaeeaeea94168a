"""Deleting conversations, at their user's request or past the retention period.

That period also holds for the text of calls without a conversation: MCP clients' and "Try it".
"""

from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from assistant.models import Conversation, Turn
from assistant.turns import store
from selection.examples import forget_conversation
from tools import db
from tools.calls import outcomes
from tools.models import Call, Channel
from tools.results import storage


def delete(conversation: Conversation) -> None:
    """Delete a conversation's text and files. Its turns and calls stay, as figures for the log."""
    with db.user_lock(conversation.user_id):
        running = list(conversation.turns.filter(state=Turn.State.RUNNING).select_for_update())
        outcomes.close_workspace(conversation.pk, why="The conversation was deleted.")
        for turn in running:
            store.close(turn, Turn.State.CANCELLED)
        _erase_text(Call.objects.filter(workspace=conversation.pk))
        storage.items_in(conversation.pk).delete()
        conversation.turns.update(error="", notices=[])
        forget_conversation(conversation.pk)
        conversation.delete()


def delete_past_retention() -> None:
    if days := settings.TOOLCRIB_RETENTION_DAYS:
        cutoff = timezone.now() - timedelta(days=days)
        old = Conversation.objects.filter(updated__lt=cutoff)
        for conversation in old.iterator():
            with db.user_lock(conversation.user_id):
                if old.filter(pk=conversation.pk).exists():  # It may just have had a message.
                    delete(conversation)
        alone = Call.objects.filter(created__lt=cutoff).exclude(workspace__channel=Channel.CHAT)
        ended = alone.exclude(state__in=Call.OPEN).exclude(decided_at__gte=cutoff)
        _erase_text(ended.exclude(result=""))


def _erase_text(calls: QuerySet[Call]) -> None:
    calls.filter(approver="").update(arguments=None)  # What a second person decided is kept.
    calls.update(
        written="", timeline=b"", result="", preview="", structured="", shown="", stored=[]
    )
