"""Following a turn from any worker: from memory, else from Redis, else from Postgres."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from redis import RedisError

from assistant.conversations.representation import public_approval, public_messages
from assistant.models import Conversation, Turn
from assistant.turns import events, recovery, store
from assistant.turns.accepting import AcceptedTurn
from assistant.turns.feed import Batch
from assistant.turns.relay import Heard
from assistant.turns.runner import RELAY_SECONDS, runner
from tools import db
from tools.fairness import current_user
from tools.models import Call, User

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0


async def follow(turn: Turn, *, after: int, alone: bool = False) -> AsyncGenerator[Batch, None]:
    """Yield the turn's events after the first `after`, until it has ended.

    If they are gone, it yields the conversation as it is now or, with `alone`, this turn's part.
    """
    current_user.set(turn.user_id)
    here = runner.turns.get(turn.pk)
    batches = here.feed.follow(after) if here else _from_elsewhere(turn, after, alone)
    try:
        async for batch in batches:
            yield batch
    except db.UNREACHABLE:
        yield Batch([events.Failed(events.NO_DATABASE)])


async def outcomes_only(
    batches: AsyncGenerator[Batch, None], accepted: AcceptedTurn, approver: User
) -> AsyncGenerator[Batch, None]:
    """Filter a turn's events for a second approver, to only the states of the decided calls.

    The stream ends once all those calls have ended. The turn's own events hold results and the
    conversation, so none is passed on.
    """
    turn = str(accepted.turn.pk)
    shown = {call.pk: "" for call in accepted.decided}
    yield Batch([events.Started(turn, turn)])
    async with aclosing(batches):
        async for _ in batches:  # The turn changes these same call objects, and then emits.
            changed = [call for call in accepted.decided if call.state != shown[call.pk]]
            shown |= {call.pk: call.state for call in changed}
            states = [public_approval(call, viewer=approver) for call in changed]
            yield Batch([events.Report("call", state) for state in states])
            if Call.State.RUNNING not in shown.values():
                break
    yield Batch([events.Finished(turn, turn)])


async def _from_elsewhere(turn: Turn, after: int, alone: bool) -> AsyncIterator[Batch]:
    running = turn.state == Turn.State.RUNNING
    while True:
        # The last events reach Redis a moment after the turn has ended in Postgres.
        heard = await _listen(turn, after, seconds=POLL_SECONDS if running else 2 * RELAY_SECONDS)
        yield Batch(heard.events, after)
        after += len(heard.events)
        if heard.ended:
            return
        if not heard.events:
            if not running:
                break
            running = not await db.run_with_retries(recovery.reclaim, turn)
    logger.info("The live events of turn %s are gone; sending what is stored", turn.pk)
    yield Batch(await db.run_with_retries(_stored_ending, turn, from_start=after == 0, alone=alone))


async def _listen(turn: Turn, after: int, *, seconds: float) -> Heard:
    """Read the turn's new events from Redis, waiting `seconds` if there are none or it is down."""
    deadline = time.monotonic() + seconds
    try:
        heard = await runner.relay.listen(turn.pk, after=after, seconds=seconds)
    except RedisError:
        heard = Heard([], ended=False)
    if not heard.events and not heard.ended:
        await asyncio.sleep(deadline - time.monotonic())
    return heard


def _stored_ending(turn: Turn, *, from_start: bool, alone: bool) -> list[events.Event]:
    conversation = Conversation.objects.filter(turns=turn).first()
    if conversation is None:
        return [events.Failed("The conversation was deleted.")]
    turn.refresh_from_db()
    start = [events.started(conversation.pk, turn, conversation)] if from_start else []
    waiting, messages = store.waiting_calls(conversation.pk), public_messages(conversation)
    if alone:
        messages += public_messages(conversation, others=True)
        messages = [message for message in messages if message["turn"] == turn.pk]
        waiting = [call for call in waiting if call.turn == turn.pk]
    return [*start, events.Snapshot(messages), events.ended(conversation.pk, turn, waiting)]
