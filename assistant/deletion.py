"""Deleting conversations, and erasing what a deleted user leaves behind."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Case, Q, Value, When
from django.utils import timezone

from assistant.models import Conversation, Turn
from assistant.turns import store
from selection.examples import forget_conversation
from tools import db
from tools.calls import outcomes, retention
from tools.models import Allowance, Call, User
from tools.results import storage
from tools.warming.recordings import keep_windows

NOBODY = "(deleted user)"


def delete(conversation: Conversation) -> None:
    """Delete a conversation and its files, keeping its turns' figures and the record of writes."""
    with db.user_lock(conversation.user_id):
        running = list(conversation.turns.filter(state=Turn.State.RUNNING).select_for_update())
        outcomes.close_workspace(conversation.pk, why="The conversation was deleted.")
        for turn in running:
            store.close(turn, Turn.State.CANCELLED)
        calls = Call.objects.filter(workspace=conversation.pk)
        outcomes.abandon(calls, why="The conversation was deleted.")  # Such as an undo's.
        keep_windows(calls)
        retention.erase(calls)
        storage.items_in(conversation.pk).delete()
        conversation.turns.update(error="", notices=[], history_digest=None)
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
        retention.erase_older(cutoff)


def delete_client_tasks() -> None:
    """Delete the hidden conversations in which /v1 clients asked for titles, after an hour."""
    cutoff = timezone.now() - timedelta(hours=1)
    for task in Conversation.objects.filter(kind=Conversation.Kind.TASK, updated__lt=cutoff):
        delete(task)


def forget_user(user: User) -> None:
    """Stop a deleted user's turns and calls, and erase their text.

    Usage figures stay, and the record of writes keeps the user's name.
    """
    why, calls = "The user was deleted.", Call.objects.filter(user=user)
    turns = Turn.objects.filter(user=user)
    for turn in turns.filter(state=Turn.State.RUNNING).select_for_update():
        store.close(turn, Turn.State.CANCELLED)
    turns.update(error="", notices=[], request_digest="", key_digest="", token_id=None)
    turns.update(history_digest=None)
    user.workspaces.update(expires=timezone.now(), name="")
    Allowance.objects.filter(workspace__user=user).delete()
    outcomes.withdraw(calls, why=why)
    outcomes.abandon(calls, why=why)
    keep_windows(calls)
    retention.erase(calls)
    is_kept = Q(arguments__isnull=False)
    calls.update(deleted_user=Case(When(is_kept, Value(user.username)), default=Value(NOBODY)))
