"""Following a turn from any worker: from memory, else from Redis, else from Postgres."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from redis import RedisError

from assistant.conversations.representation import public_approval
from assistant.models import Conversation, Turn
from assistant.turns import events, recovery, store
from assistant.turns.accepted import AcceptedTurn
from assistant.turns.runner import RELAY_SECONDS, runner
from assistant.turns.stream.feed import HEARTBEAT, frame
from assistant.turns.stream.relay import Heard
from tools import db
from tools.models import Call, User
from tools.shares import current_user

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0


async def follow(turn: Turn, *, after: int) -> AsyncGenerator[bytes, None]:
    current_user.set(turn.user_id)
    here = runner.turns.get(turn.pk)
    try:
        async for frames in here.feed.follow(after) if here else _from_elsewhere(turn, after):
            yield frames
    except db.UNREACHABLE:
        yield frame(events.run_failed(events.NO_DATABASE))


async def outcomes_only(
    frames: AsyncGenerator[bytes, None], accepted: AcceptedTurn, approver: User
) -> AsyncGenerator[bytes, None]:
    """A turn as its second approver sees it: the states of the decided calls, until each has ended.

    Nothing of the turn's own frames is passed on, since they hold results and the conversation.
    """
    turn = accepted.turn
    shown = {call.pk: "" for call in accepted.decided}
    yield frame(events.run_started(turn.pk, turn, None))
    async with aclosing(frames):
        async for _ in frames:  # The turn changes these same call objects, and then emits.
            changed = [call for call in accepted.decided if call.state != shown[call.pk]]
            shown |= {call.pk: call.state for call in changed}
            states = [public_approval(call, viewer=approver) for call in changed]
            yield b"".join(frame(events.custom("call", one)) for one in states) or HEARTBEAT
            if Call.State.RUNNING not in shown.values():
                break
    yield frame(events.run_finished(turn.pk, turn, {"type": "success"}))


async def _from_elsewhere(turn: Turn, after: int) -> AsyncIterator[bytes]:
    running = turn.state == Turn.State.RUNNING
    while True:
        # The last frames reach Redis a moment after the turn has ended in Postgres.
        heard = await _listen(turn, after, seconds=POLL_SECONDS if running else 2 * RELAY_SECONDS)
        after += len(heard.frames)
        yield b"".join(heard.frames) or HEARTBEAT
        if heard.ended:
            return
        if not heard.frames:
            if not running:
                break
            running = not await db.run_with_retries(recovery.reclaim, turn)
    logger.info("The live events of turn %s are gone; sending what is stored", turn.pk)
    yield await db.run_with_retries(_stored_ending, turn, from_start=after == 0)


async def _listen(turn: Turn, after: int, *, seconds: float) -> Heard:
    """The turn's new frames from Redis. If there are none, or Redis is down, it takes `seconds`."""
    deadline = time.monotonic() + seconds
    try:
        heard = await runner.relay.listen(turn.pk, after=after, seconds=seconds)
    except RedisError:
        heard = Heard([], ended=False)
    if not heard.frames and not heard.ended:
        await asyncio.sleep(deadline - time.monotonic())
    return heard


def _stored_ending(turn: Turn, *, from_start: bool) -> bytes:
    conversation = Conversation.objects.filter(turns=turn).first()
    if conversation is None:
        return frame(events.run_failed("The conversation was deleted."))
    turn.refresh_from_db()
    start = [events.run_started(conversation.pk, turn, conversation)] if from_start else []
    ending = events.run_ended(conversation.pk, turn, store.waiting_calls(conversation.pk))
    return b"".join(map(frame, [*start, events.snapshot(conversation), ending]))
