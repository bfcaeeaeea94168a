"""Closing the turns of a worker that died."""

import logging
from collections import defaultdict
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from assistant.models import Message, Turn
from assistant.turns import store
from assistant.turns.stream import relay
from tools.calls import dispatch
from tools.calls.arguments import Draft
from tools.models import Call

logger = logging.getLogger(__name__)

ORPHANED = "The server stopped during this turn."


def orphans() -> QuerySet[Turn]:
    return Turn.objects.filter(state=Turn.State.RUNNING, lease_until__lt=Now())


@transaction.atomic
def reclaim(turn: Turn) -> bool:
    """End the turn if its lease has run out. False if a worker is still running it."""
    orphan = orphans().select_for_update().filter(pk=turn.pk).first()
    if orphan is None:
        return not Turn.objects.filter(pk=turn.pk, state=Turn.State.RUNNING).exists()
    _keep_what_was_said(orphan)
    store.close(orphan, Turn.State.FAILED, ORPHANED)
    logger.warning("Reclaimed turn %s, whose worker went silent", turn.pk)
    return True


def _keep_what_was_said(turn: Turn) -> None:
    """Store a dead worker's unfinished reply from its events in Redis, the only copy left."""
    said: dict[str, list[str]] = defaultdict(list)
    drafts: dict[str, dict[str, Draft]] = defaultdict(dict)
    reply = ""
    for event in relay.salvage(turn.pk):
        match event:
            case {"type": "TEXT_MESSAGE_CONTENT", "messageId": reply, "delta": delta}:
                said[reply].append(delta)
            case {"type": "TOOL_CALL_START", "parentMessageId": reply, "toolCallId": call}:
                drafts[reply][call] = Draft(event["toolCallName"], UUID(call))
            case {"type": "TOOL_CALL_ARGS", "toolCallId": call, "delta": delta}:
                drafts[reply][call].write(delta)
    parent = turn.messages.values_list("id", flat=True).last() or turn.after
    if not (reply and parent and turn.conversation_id) or Message.objects.filter(id=reply).exists():
        return
    origin = dispatch.Origin(turn.user, turn.conversation_id, UUID(reply), turn.pk)
    unfinished = list(drafts[reply].values())
    cut = dispatch.reject_all(unfinished, origin=origin, state=Call.State.CUT_OFF, why=ORPHANED)
    store.save_reply(store.message_of(origin, parent, "".join(said[reply]), "", {}), cut.calls)
