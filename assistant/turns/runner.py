"""Running turns in this web worker, renewing their leases and copying their events to Redis."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from redis import RedisError

from assistant.logs import turn_id
from assistant.models import Message
from assistant.turns import spans, start, store
from assistant.turns.accepting import AcceptedTurn, ChatTurn
from assistant.turns.feed import Feed
from assistant.turns.loop import TurnLoop
from assistant.turns.relay import Relay
from assistant.turns.run import TurnRun
from tools import db, tracing
from tools.calls import look_ups
from tools.cancellation import Cancellation
from tools.fairness import current_user
from tools.models import Call

T = TypeVar("T")

logger = logging.getLogger(__name__)

RELAY_SECONDS = 0.2
CANCEL_SECONDS = 0.5
HEARTBEAT_SECONDS = 10
QUEUE_SECONDS = 1
LOOK_UPS_AT_ONCE = 8  # Users whose waiting calls are being described.
BUSY_TURNS = 16  # A worker that runs this many takes no queued turn, so that chat stays quick.
RESTARTED = "The server was restarted during this turn."


class RunningTurn(NamedTuple):
    feed: Feed
    cancellation: Cancellation


class TurnRunner:
    def __init__(self) -> None:
        self.turns: dict[UUID, RunningTurn] = {}  # Until Redis has their last event.
        self._tasks: set[asyncio.Task[None]] = set()
        self.look_ups: dict[int, asyncio.Task[None]] = {}  # By user.
        self.has_work, self.taking_work = asyncio.Event(), asyncio.Lock()
        self._draining: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._loop, self.relay = asyncio.get_running_loop(), Relay()
        # A thread and a connection of their own: leases and cancels wait for nobody.
        self._watch = db.Threads("leases", 1, per_user=1, pooled=False)
        self._chores = [
            asyncio.create_task(self._every(seconds, chore))
            for seconds, chore in [
                (RELAY_SECONDS, self._relay_events),
                (CANCEL_SECONDS, self._heed_cancels),
                (settings.TOOLCRIB_LEASE_SECONDS / 4, self._renew_leases),
                (HEARTBEAT_SECONDS, self._send_heartbeats),
            ]
        ]
        self._chores.append(asyncio.create_task(self._take_work()))

    def launch(self, accepted: AcceptedTurn) -> Feed:
        """Start running a turn on this worker, from any thread, and return its feed of events.

        It runs even if nobody reads the feed.
        """
        running = RunningTurn(Feed(), Cancellation())
        # A fresh context, so that the turn holds on to nothing of the request.
        self._loop.call_soon_threadsafe(
            self._spawn, accepted, running, context=tracing.fresh_context()
        )
        return running.feed

    def cancel(self, turn: UUID) -> None:
        """Ask a turn to stop if this worker is running it. Any thread may call this.

        Another worker learns of a Stop from the turn's stored flag.
        """
        if running := self.turns.get(turn):
            self._loop.call_soon_threadsafe(running.cancellation.request)

    def drain(self) -> asyncio.Task[None]:
        """Start, once, the shutdown task that lets running turns finish, and return it."""
        self._draining = self._draining or asyncio.create_task(self._finish_turns())
        return self._draining

    async def stop(self) -> None:
        await self.drain()
        await self._idle(seconds=3)  # Requests that were under way may have launched more.
        chores = [*self._chores, *self.look_ups.values()]
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        await _tolerate(self._relay_events)
        await self.relay.close()
        await self._watch.run(lambda: connection.close())

    async def _finish_turns(self) -> None:
        """Wait a while for running turns to finish, then stop the rest so that they are stored."""
        await self._idle(seconds=settings.TOOLCRIB_DRAIN_SECONDS)
        for running in self.turns.values():
            running.cancellation.request(RESTARTED)
        await self._idle(seconds=3)

    async def _idle(self, *, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._tasks:
                    await asyncio.wait(self._tasks)

    def _spawn(self, accepted: AcceptedTurn, running: RunningTurn) -> None:
        current_user.set(accepted.turn.user_id)
        turn_id.set(str(accepted.turn.pk))
        self.turns[accepted.turn.pk] = running
        feed, cancellation = running
        run: TurnRun
        if isinstance(accepted, ChatTurn):
            run = TurnLoop(accepted, feed=feed, cancellation=cancellation)
        else:
            run = TurnRun(accepted, feed=feed, cancellation=cancellation)
        task = asyncio.create_task(spans.traced(run.run(), accepted))
        task.add_done_callback(lambda _: self.has_work.set() if run.may_wait else None)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _running(self) -> list[UUID]:
        return [turn for turn, running in self.turns.items() if not running.feed.closed]

    async def _every(self, seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            if self.turns and not await _tolerate(chore):
                await asyncio.sleep(1)

    async def _relay_events(self) -> None:
        feeds = {turn: running.feed for turn, running in self.turns.items()}
        ended = [turn for turn, feed in feeds.items() if feed.closed]
        try:
            await self.relay.send(feeds)
            ended = [turn for turn in ended if self.relay.has_sent(turn, feeds[turn])]
        finally:
            for turn in ended:  # In an outage too: Postgres has all that they said.
                del self.turns[turn]

    async def _take_work(self) -> None:
        """Keep claiming queued turns and waiting calls' look-ups from Postgres, and start them.

        It looks every second, and whenever calls begin to wait.
        """
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.has_work.wait(), QUEUE_SECONDS)
            self.has_work.clear()
            async with self.taking_work:
                if await _tolerate(self._take_queued):
                    await _tolerate(self._take_look_ups)

    async def _take_look_ups(self) -> None:
        while not self._draining and len(self.look_ups) < LOOK_UPS_AT_ONCE:
            calls = await db.run(look_ups.take_undescribed, except_users=list(self.look_ups))
            if not calls:
                return
            work = self._describe(calls)
            self.look_ups[calls[0].user_id] = asyncio.create_task(work, context=Context())

    async def _describe(self, calls: list[Call]) -> None:
        user, workspace = calls[0].user_id, calls[0].workspace_id
        current_user.set(user)

        async def describe_waiting_calls() -> None:
            texts = Message.objects.filter(conversation=workspace).values_list("text", flat=True)
            typed = await db.run(lambda: list(texts.filter(role=Message.Role.USER)))
            imported = texts.filter(role=Message.Role.ASSISTANT, is_imported=True)
            quoted = await db.run(lambda: list(imported))
            await look_ups.describe_all(calls, typed=typed, quoted=quoted)

        await _tolerate(describe_waiting_calls)
        del self.look_ups[user]
        self.has_work.set()

    async def _take_queued(self) -> None:
        while not self._draining and len(self._tasks) < BUSY_TURNS:
            if not (accepted := await db.run(start.take_queued)):
                return
            Context().run(self._spawn, accepted, RunningTurn(Feed(), Cancellation()))

    async def _heed_cancels(self) -> None:
        for turn in await self._on_own_connection(store.to_be_stopped):
            self.cancel(turn)

    async def _renew_leases(self) -> None:
        await self._on_own_connection(store.renew_leases)

    async def _on_own_connection(self, function: Callable[[list[UUID]], T]) -> T:
        def job(turns: list[UUID]) -> T:
            try:
                return function(turns)
            except DatabaseError:
                connection.close()  # The next job connects again.
                raise

        return await self._watch.run(partial(job, self._running()))

    async def _send_heartbeats(self) -> None:
        for running in self.turns.values():
            running.feed.wake()


async def _tolerate(chore: Callable[[], Awaitable[None]]) -> bool:
    try:
        await chore()
    except (RedisError, DatabaseError) as error:
        logger.warning("%s failed with %s; turns go on", chore.__name__, type(error).__name__)
    except Exception:
        logger.exception("%s failed", chore.__name__)
    else:
        return True
    return False


runner = TurnRunner()
