"""One turn: select, stream, finish, gate, run, and round again until the model has answered."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Sequence
from uuid import UUID, uuid4

from django.conf import settings

from assistant.attachments.media import MediaLoader
from assistant.conversations.representation import public_turn
from assistant.errors import OverLimit
from assistant.models import Turn
from assistant.providers.client import stream_reply
from assistant.providers.context import fit
from assistant.providers.prompt import AssistantMessage, Prompt
from assistant.providers.reply import ProviderError, Reply, Stop
from assistant.turns import events, quotas, store
from assistant.turns.cancellation import Cancellation, Stopped
from assistant.turns.history import History, dialogue_of, load_history, past_call, system_prompt
from assistant.turns.offered_tools import FINDER, OfferedTools
from assistant.turns.start import AcceptedTurn
from assistant.turns.stream.feed import Feed
from assistant.turns.usage import count_round, milliseconds
from tools import db
from tools.calls import dispatch
from tools.calls.execution import Result
from tools.calls.progress import ProgressReport
from tools.models import Call
from tools.permissions import permitted_tools
from tools.warming.warmer import Warmer

logger = logging.getLogger(__name__)

_NOTICES = {
    Stop.CUT_OFF: "The answer was cut off at the model's output limit. Ask it to go on.",
    Stop.REFUSED: "The model refused to answer.",
}
_BUG = "Something went wrong on the server. Your message is kept; retry, or tell an admin."


class TurnLoop:
    def __init__(self, accepted: AcceptedTurn, *, feed: Feed, cancellation: Cancellation) -> None:
        self.accepted, self.feed, self.cancellation = accepted, feed, cancellation
        self.user, self.turn = accepted.user, accepted.turn
        self.conversation, self.last_message = accepted.conversation, accepted.after
        self.offer = OfferedTools(self.conversation, accepted.model)
        self.media = MediaLoader()
        self.system = ""
        self.history: History = []
        self.may_wait = bool(accepted.decided)  # Whether calls may be waiting when the turn ends.
        self.shown_open: set[UUID] = set()  # Calls whose result the client has yet to hear.

    async def run(self) -> None:
        """Whatever happens, the stream ends with RUN_FINISHED or RUN_ERROR."""
        started, thread_id = time.monotonic(), self.accepted.client_thread or self.conversation.pk
        self.feed.emit(events.run_started(thread_id, self.turn))
        ending = events.run_failed(_BUG)
        try:
            state, error = await self._attempt()
            self.turn.total_ms = milliseconds(started)
            closed, waiting = await db.run_with_retries(self._close, state, error)
            self._tell(closed)
            self.feed.emit(events.custom("usage", public_turn(self.turn)))
            ending = events.run_ended(thread_id, self.turn, waiting)
        except db.UNREACHABLE:
            # Its lease will run out, and whoever reclaims it finds in Redis what was said.
            logger.warning("Postgres stayed unreachable, so the turn is left to be reclaimed")
            ending = events.run_failed(events.NO_DATABASE)
        finally:
            self.feed.close(ending)

    async def _attempt(self) -> tuple[Turn.State, str]:
        try:
            if await self._begin():
                while await self._round():
                    await db.run_with_retries(self._between_rounds)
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

    async def _begin(self) -> bool:
        """Prepare the first round. Return False if another turn continues the conversation."""
        if decided := self.accepted.decided:
            await self._run_calls(decided, self.accepted.tickets)
            self.cancellation.check()
            if not await db.run_with_retries(store.claim_continuation, self.turn, decided[0]):
                return False
            await db.run_with_retries(quotas.settle, self.turn, self.user)
        await db.run_with_retries(self._load)
        card = await self.offer.select(dialogue_of(self.history), continued=bool(decided))
        self.turn.selection, self.turn.selection_ms = card, card["milliseconds"]
        self.feed.emit(events.custom("selection", card))
        return True

    def _load(self) -> None:
        self.offer.permitted = permitted_tools(self.user)
        self.system = system_prompt()
        self.history = load_history(self.conversation, end=self.last_message)

    def _between_rounds(self) -> None:
        quotas.settle(self.turn, self.user)
        self.offer.permitted = permitted_tools(self.user)

    async def _round(self) -> bool:
        """One reply, and the calls in it. True if the model is to go on."""
        warmer = Warmer(user=self.user, permitted=self.offer.permitted)
        try:
            reply, (calls, tickets) = await self._ask(warmer)
            gated = any(call.state == Call.State.WAITING for call in calls)
            self.may_wait |= gated
            await self.offer.note_calls(calls)
            await self._run_calls(calls, tickets, warmer)
        finally:
            wasted = await warmer.close()
            self.turn.tool_cost += wasted
        self.cancellation.check()
        if reply.stop in _NOTICES:
            self._notice(_NOTICES[reply.stop])
            return False
        if not calls and reply.stop is not Stop.PAUSED:
            if not reply.text.strip():
                self._notice("The model gave an empty answer. Ask again, or try another model.")
            return False
        if self.turn.rounds >= settings.TOOLCRIB_MAX_ROUNDS:
            self._notice(f"The model was stopped after {self.turn.rounds} rounds. Ask it to go on.")
            return False
        if gated:
            if not await db.run_with_retries(store.claim_continuation, self.turn, calls[0]):
                return False
            await db.run_with_retries(self._load)  # Other turns gave some of the results.
        else:
            past = [past_call(call) for call in calls]
            self.history.append(AssistantMessage(reply.text, reply.reasoning, past, reply.native))
        return True

    async def _ask(self, warmer: Warmer) -> tuple[Reply, dispatch.Admitted]:
        """Stream one reply, and store it however it ends. Only then can a call get a ticket."""
        conversation, turn, id = self.conversation, self.turn, uuid4()
        reply_events = events.ReplyEvents(id, emit=self.feed.emit, watch=warmer.watch)
        prompt = await self.media.load(self._prompt())
        reply, asked_at = Reply(reply_events), time.monotonic()
        failure: Exception | None = None
        try:
            async with self.cancellation.interruptible():
                await stream_reply(prompt, reply)
        except Exception as error:
            failure, reply.stop = error, Stop.FAILED
        reply_events.close()
        for notice in reply.notices:
            self._notice(notice)
        model, first_output_at = self.accepted.model, reply_events.first_output_at
        count_round(turn, reply, model=model, asked_at=asked_at, first_output_at=first_output_at)
        if failure and not first_output_at:
            raise failure
        origin = dispatch.Origin(
            self.user, conversation.pk, id, turn.pk, conversation.has_attachments
        )
        admitted = await db.run_with_retries(
            store.store_reply,
            turn,
            reply,
            origin=origin,
            parent=self.last_message,
            offer=self.offer,
            halt=self._halt(),
        )
        self.last_message = id
        if turn.cancel_requested:
            self.cancellation.request()
        if failure:
            self._tell(admitted.calls)
            raise failure
        return reply, admitted

    def _prompt(self) -> Prompt:
        tools, key = self.offer.specs(), str(self.conversation.pk)
        system = self.system + self.offer.directory()
        prompt, left_out = fit(Prompt(self.accepted.model, system, tools, self.history, key))
        if left_out:
            self._notice(left_out)
        return prompt

    def _halt(self) -> str:
        """Why no call of the reply that just ended may run, if there is a reason."""
        if self.cancellation.requested:
            return self.cancellation.error or store.STOPPED
        if self.turn.rounds >= settings.TOOLCRIB_MAX_ROUNDS:
            return f"The turn reached its limit of {self.turn.rounds} rounds."
        return ""

    async def _run_calls(
        self,
        calls: Sequence[Call],
        tickets: Sequence[dispatch.Ticket],
        warmer: Warmer | None = None,
    ) -> None:
        self._tell(calls)
        if not tickets:
            return
        started = time.monotonic()
        runs = [self._run_call(ticket, self._answer(ticket, warmer)) for ticket in tickets]
        # One that can't be recorded must not cut the others short.
        failures = await asyncio.gather(*runs, return_exceptions=True)
        self.turn.tools_ms += milliseconds(started)
        for failure in filter(None, failures):
            raise failure

    def _answer(self, ticket: dispatch.Ticket, warmer: Warmer | None) -> Awaitable[Result] | None:
        """A result that comes from somewhere other than a fresh call to the tool's source."""
        if ticket.finished.tool is FINDER:
            return self.offer.find(ticket.finished.arguments)
        return warmer.take(ticket.finished) if warmer else None

    async def _run_call(self, ticket: dispatch.Ticket, answer: Awaitable[Result] | None) -> None:
        def on_progress(report: ProgressReport) -> None:
            self.feed.emit(events.custom("progress", {"id": ticket.call.id, **report._asdict()}))

        try:
            # A write is left to finish, so that its outcome is known.
            async with self.cancellation.interruptible(ticket.call.read_only):
                result = await dispatch.run(ticket, answer=answer, on_progress=on_progress)
        except Stopped:
            result = Result(Call.State.CANCELLED, self._halt())
        self.turn.tool_cost += result.price
        await db.run_with_retries(dispatch.record, ticket.call, result)
        self._tell([ticket.call])

    def _close(self, state: Turn.State, error: str) -> tuple[list[Call], list[Call]]:
        """The calls that the client has yet to hear were closed, and those that are waiting."""
        store.close(self.turn, state, error)
        closed = store.closed_among(self.shown_open) if self.shown_open else []
        return closed, store.waiting_calls(self.conversation.pk) if self.may_wait else []

    def _tell(self, calls: Sequence[Call]) -> None:
        for call in calls:
            (self.shown_open.add if call.state in Call.OPEN else self.shown_open.discard)(call.id)
            for event in events.call_changed(call):
                self.feed.emit(event)

    def _notice(self, text: str) -> None:
        if text not in self.turn.notices:
            self.turn.notices.append(text)
            self.feed.emit(events.custom("notice", {"text": text}))
