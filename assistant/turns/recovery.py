"""Closing the turns of a worker that died."""

import logging
from collections import defaultdict
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from assistant.models import Message, Turn
from assistant.turns import events, relay, store
from tools.calls import gate
from tools.calls.arguments import Draft
from tools.models import Call, Workspace

logger = logging.getLogger(__name__)

ORPHANED = "The server stopped during this turn."


def orphans() -> QuerySet[Turn]:
    """Return the running turns whose worker has stopped renewing their lease."""
    return Turn.objects.filter(state=Turn.State.RUNNING, queued=False, lease_until__lt=Now())


@transaction.atomic
def reclaim(turn: Turn) -> bool:
    """Fail the turn if its worker's lease has run out. Return False if it is still running."""
    orphan = orphans().select_for_update().filter(pk=turn.pk).first()
    if orphan is None:
        return not Turn.objects.filter(pk=turn.pk, state=Turn.State.RUNNING).exists()
    _keep_what_was_said(orphan)
    store.close(orphan, Turn.State.FAILED, ORPHANED)
    logger.warning("Reclaimed turn %s, whose worker went silent", turn.pk)
    return True


def _keep_what_was_said(turn: Turn) -> None:
    """Recover the unfinished reply of a turn whose worker died from Redis, and store it."""
    said: dict[str, list[str]] = defaultdict(list)
    drafts: dict[str, dict[str, Draft]] = defaultdict(dict)
    reply = ""
    for event in relay.salvage(turn.pk):
        match event:
            case events.Delta("text", reply, delta):
                said[reply].append(delta)
            case events.Report("reasoning"):
                said.pop(reply, None)
            case events.PartOpened("call", call, tool, reply):
                drafts[reply][call] = Draft(tool, UUID(call))
            case events.Delta("call", call, delta):
                drafts[reply][call].write(delta)
    parent = turn.messages.values_list("id", flat=True).last() or turn.after
    if not (reply and parent and turn.conversation_id) or Message.objects.filter(id=reply).exists():
        return
    origin = gate.Origin(Workspace.objects.get(pk=turn.conversation_id), turn.pk, UUID(reply))
    unfinished = list(drafts[reply].values())
    cut = gate.reject_all(unfinished, origin=origin, state=Call.State.CUT_OFF, why=ORPHANED)
    store.save_reply(store.message_of(origin, parent, "".join(said[reply]), "", {}), cut.calls)
