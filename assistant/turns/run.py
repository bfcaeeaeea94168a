"""The base of every turn: emitting its start, running its calls and storing how it ended."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from uuid import UUID

from assistant.conversations.representation import public_turn
from assistant.models import Turn
from assistant.providers.reply import ProviderError
from assistant.turns import events, store
from assistant.turns.accepting import AcceptedTurn
from assistant.turns.feed import Feed
from tools import db
from tools.calls import spans
from tools.calls.batches import run_calls
from tools.calls.gate import Ticket
from tools.calls.progress import ProgressReport
from tools.calls.run import Caller
from tools.cancellation import Cancellation, Stopped
from tools.errors import OverLimit
from tools.models import Call

logger = logging.getLogger(__name__)

_BUG = "Something went wrong on the server. Your message is kept; retry, or tell an admin."


class TurnRun(Caller):
    """Runs a turn that only sends approved calls. `TurnLoop` adds the requests to the model."""

    def __init__(self, accepted: AcceptedTurn, *, feed: Feed, cancellation: Cancellation) -> None:
        super().__init__(cancellation, why_barred=partial(store.why_token_lapsed, accepted.turn))
        self.accepted, self.turn, self.feed = accepted, accepted.turn, feed
        self.last_message = self.turn.after  # Then each reply, once it is stored.
        self.may_wait = bool(accepted.decided)  # Whether calls may be waiting when the turn ends.
        self._shown_open: set[UUID] = set()  # Calls whose result the client has yet to hear.
        self._writes: dict[UUID, int] = {}  # The place of each of those that are being run.

    async def run(self) -> None:
        """Run the turn to its end and emit its events, of which the last is Finished or Failed."""
        started = time.monotonic()
        thread = self.accepted.client_thread or self.turn.conversation_id or self.turn.pk
        self.feed.emit(events.started(thread, self.turn, self.turn.conversation))
        ending: events.Event = events.Failed(_BUG)
        try:
            state, error = await self._attempt()
            self.turn.total_ms = milliseconds(started)
            closed, waiting = await db.run_with_retries(self._close, state, error)
            self._tell(closed)
            end = self.turn.replaces or self.last_message
            self.feed.emit(events.Report("usage", {**public_turn(self.turn), "last_message": end}))
            ending = events.ended(thread, self.turn, waiting)
        except db.UNREACHABLE:
            # Its lease will run out, and whoever reclaims it finds in Redis what was said.
            logger.warning("Postgres stayed unreachable, so the turn is left to be reclaimed")
            ending = events.Failed(events.NO_DATABASE)
        finally:
            self.feed.close(ending)

    def on_send(self, call: Call) -> None:
        if call.pk in self._writes:
            place = {"done": self._writes[call.pk], "total": len(self._writes)}
            self.feed.emit(events.Report("sending", {"id": call.id, **place}))

    def on_progress(self, call: Call, report: ProgressReport) -> None:
        self.feed.emit(events.Report("progress", {"id": call.id, **report._asdict()}))

    def on_change(self, call: Call) -> None:
        self.turn.tool_cost += sum(each.price for each in (call, *call.made))
        self._tell([call, *call.proposed])

    async def _attempt(self) -> tuple[Turn.State, str]:
        """Do the turn's work, and return the state that it ends in, with any error."""
        try:
            await self._work()
        except (Stopped, store.TurnAlreadyEnded):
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
        await self._run_calls(self.accepted.decided, self.accepted.tickets, self.accepted)
        # A Stop on another worker closes the queued writes before this one has seen its flag.
        if await db.run_with_retries(store.to_be_stopped, [self.turn.pk]):
            self.cancellation.request()
        self.cancellation.check()

    async def _run_calls(
        self, calls: Sequence[Call], tickets: Sequence[Ticket], decision: AcceptedTurn | None = None
    ) -> None:
        """Emit the calls' states, and run those that the gate has passed."""
        self._tell(calls)
        spans.note_unsent(calls)
        writes = (ticket.call.pk for ticket in tickets if not ticket.call.read_only)
        self._writes = {id: place for place, id in enumerate(writes)}
        if tickets:
            started = time.monotonic()
            go_on, after = (decision.go_on, decision.after) if decision else (False, ())
            await run_calls(tickets, self, go_on=go_on, after=after)
            self.turn.tools_ms += milliseconds(started)

    def _close(self, state: Turn.State, error: str) -> tuple[list[Call], list[Call]]:
        """Store the turn's end. Return the calls that ended with it, and those still waiting."""
        conversation = self.turn.conversation_id
        if state == Turn.State.CANCELLED and self.accepted.decided and conversation:
            # Stopping also withdraws the calls that an earlier turn left waiting.
            self._shown_open |= {call.id for call in store.waiting_calls(conversation)}
        store.close(self.turn, state, error)
        closed = store.closed_among(self._shown_open) if self._shown_open else []
        if self.may_wait and conversation:
            return closed, store.waiting_calls(conversation)
        return closed, [call for call in self.accepted.decided if call.state == Call.State.WAITING]

    def _tell(self, calls: Sequence[Call]) -> None:
        for call in calls:
            self.may_wait |= call.state == Call.State.WAITING
            (self._shown_open.add if call.state in Call.OPEN else self._shown_open.discard)(call.id)
            for event in events.call_changed(call):
                self.feed.emit(event)


def milliseconds(start: float, end: float | None = None) -> float:
    """The milliseconds between two `time.monotonic` readings. `end` defaults to now."""
    return round(((end or time.monotonic()) - start) * 1000, 1)
