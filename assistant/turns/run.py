"""What every turn does: it reports its start, runs calls, and is closed however it ends."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from uuid import UUID

from assistant.conversations.representation import public_turn
from assistant.errors import OverLimit
from assistant.models import Turn
from assistant.providers.reply import ProviderError
from assistant.turns import events, store
from assistant.turns.accepted import AcceptedTurn
from assistant.turns.cancellation import Cancellation, Stopped
from assistant.turns.stream.feed import Feed
from assistant.turns.usage import milliseconds
from tools import db
from tools.calls import dispatch, spans
from tools.calls.execution import Result
from tools.calls.progress import ProgressReport
from tools.models import Call

logger = logging.getLogger(__name__)

_BUG = "Something went wrong on the server. Your message is kept; retry, or tell an admin."


class TurnRun:
    """Runs the calls that were just approved. `TurnLoop` adds the model's rounds."""

    def __init__(self, accepted: AcceptedTurn, *, feed: Feed, cancellation: Cancellation) -> None:
        self.accepted, self.feed, self.cancellation = accepted, feed, cancellation
        self.turn, self.origin = accepted.turn, accepted.origin
        self.last_message = self.turn.after  # Then each reply, once it is stored.
        self.may_wait = bool(accepted.decided)  # Whether calls may be waiting when the turn ends.
        self.shown_open: set[UUID] = set()  # Calls whose result the client has yet to hear.

    async def run(self) -> None:
        """Whatever happens, the stream ends with RUN_FINISHED or RUN_ERROR."""
        started = time.monotonic()
        thread_id = self.accepted.client_thread or self.origin.conversation_id or self.turn.pk
        self.feed.emit(events.run_started(thread_id, self.turn, self.turn.conversation))
        ending = events.run_failed(_BUG)
        try:
            state, error = await self._attempt()
            self.turn.total_ms = milliseconds(started)
            closed, waiting = await db.run_with_retries(self._close, state, error)
            self._tell(closed)
            end = self.turn.replaces or self.last_message
            self.feed.emit(events.custom("usage", {**public_turn(self.turn), "last_message": end}))
            ending = events.run_ended(thread_id, self.turn, waiting)
        except db.UNREACHABLE:
            # Its lease will run out, and whoever reclaims it finds in Redis what was said.
            logger.warning("Postgres stayed unreachable, so the turn is left to be reclaimed")
            ending = events.run_failed(events.NO_DATABASE)
        finally:
            self.feed.close(ending)

    async def _attempt(self) -> tuple[Turn.State, str]:
        try:
            await self._work()
        except (Stopped, store.Lost):
            why = self.cancellation.error
            return Turn.State.FAILED if why else Turn.State.CANCELLED, why
        except (ProviderError, OverLimit) as error:
            return Turn.State.FAILED, str(error)
        except db.UNREACHABLE:
            raise
        except Exception:
            logger.exception("The turn failed")
            return Turn.State.FAILED, _BUG
        return Turn.State.FINISHED, ""

    async def _work(self) -> None:
        await self._run_calls(self.accepted.decided, self.accepted.tickets)

    async def _run_calls(
        self,
        calls: Sequence[Call],
        tickets: Sequence[dispatch.Ticket],
        answer: Callable[[dispatch.Ticket], Awaitable[Result] | None] = lambda ticket: None,
    ) -> None:
        """Run those that have tickets. `answer` may have a result from somewhere else."""
        self._tell(calls)
        spans.note_unsent(calls)
        if not tickets:
            return
        started = time.monotonic()
        runs = [self._run_call(ticket, answer(ticket)) for ticket in tickets]
        # One that can't be recorded must not cut the others short.
        failures = await asyncio.gather(*runs, return_exceptions=True)
        self.turn.tools_ms += milliseconds(started)
        for failure in filter(None, failures):
            raise failure

    async def _run_call(self, ticket: dispatch.Ticket, answer: Awaitable[Result] | None) -> None:
        on_progress = partial(self._tell_progress, ticket.call)
        try:
            # A write is left to finish, so that its outcome is known.
            async with self.cancellation.interruptible(ticket.call.read_only):
                result = await dispatch.run(ticket, answer=answer, on_progress=on_progress)
        except Stopped:
            result = Result(Call.State.CANCELLED, self._why_stopped())
        self.turn.tool_cost += result.price
        await db.run_with_retries(dispatch.record, ticket.call, result)
        self._tell([ticket.call])

    def _close(self, state: Turn.State, error: str) -> tuple[list[Call], list[Call]]:
        """The calls that the client has yet to hear were closed, and those that are waiting."""
        if state == Turn.State.CANCELLED and self.accepted.decided and self.origin.conversation_id:
            # Stopping also withdraws the calls that an earlier turn left waiting.
            self.shown_open |= {c.id for c in store.waiting_calls(self.origin.conversation_id)}
        store.close(self.turn, state, error)
        closed = store.closed_among(self.shown_open) if self.shown_open else []
        if self.may_wait and self.origin.conversation_id:
            return closed, store.waiting_calls(self.origin.conversation_id)
        return closed, [call for call in self.accepted.decided if call.state == Call.State.WAITING]

    def _why_stopped(self) -> str:
        return self.cancellation.error or store.STOPPED

    def _tell_progress(self, call: Call, report: ProgressReport) -> None:
        self.feed.emit(events.custom("progress", {"id": call.id, **report._asdict()}))

    def _tell(self, calls: Sequence[Call]) -> None:
        for call in calls:
            (self.shown_open.add if call.state in Call.OPEN else self.shown_open.discard)(call.id)
            for event in events.call_changed(call):
                self.feed.emit(event)
