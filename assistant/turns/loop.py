"""One turn: select, stream, finish, gate, run, and round again until the model has answered."""

import time
from collections.abc import Awaitable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from uuid import UUID, uuid4

from django.conf import settings

from assistant.attachments.media import MediaLoader
from assistant.providers.client import stream_reply
from assistant.providers.context import fit
from assistant.providers.prompt import AssistantMessage, Prompt
from assistant.providers.reply import Reply, Stop
from assistant.turns import events, quotas, spans, store
from assistant.turns.accepted import ChatTurn
from assistant.turns.cancellation import Cancellation
from assistant.turns.dates import with_date_in_system
from assistant.turns.history import History, dialogue_of, load_history, past_call
from assistant.turns.offered_tools import FINDER, OfferedTools
from assistant.turns.run import TurnRun
from assistant.turns.stream.feed import Feed
from assistant.turns.usage import count_round
from tools import db
from tools.calls import dispatch
from tools.calls.execution import Result
from tools.code.calls import Payer
from tools.code.run import run_code
from tools.code.spec import CODE_TOOL
from tools.models import Call
from tools.warming.warmer import Warmer

_NOTICES = {
    Stop.CUT_OFF: "The answer was cut off at the model's output limit. Ask it to go on.",
    Stop.REFUSED: "The model refused to answer.",
}


class TurnLoop(TurnRun):
    accepted: ChatTurn
    last_message: UUID

    def __init__(self, accepted: ChatTurn, *, feed: Feed, cancellation: Cancellation) -> None:
        super().__init__(accepted, feed=feed, cancellation=cancellation)
        self.conversation, self.last_message = accepted.conversation, accepted.after
        self.offer = OfferedTools(self.conversation, accepted.model)
        self.media = MediaLoader()
        self.history: History = []

    async def _work(self) -> None:
        if await self._begin():
            while await self._round():
                await db.run_with_retries(self._between_rounds)

    async def _begin(self) -> bool:
        """Prepare the first round. Return False if another turn continues the conversation."""
        if decided := self.accepted.decided:
            await super()._work()
            self.cancellation.check()
            if not await db.run_with_retries(store.claim_continuation, self.turn, decided[0]):
                return False
            await db.run_with_retries(quotas.settle, self.turn, self.origin.user)
        if opening := self.accepted.opening:
            self.offer.permitted, self.history = opening.permitted, [opening.message]
        else:
            await db.run_with_retries(self._load)
        with spans.selection(self.offer):
            card = await self.offer.select(dialogue_of(self.history), continued=bool(decided))
        self.turn.selection, self.turn.selection_ms = card, card["milliseconds"]
        self.feed.emit(events.custom("selection", card))
        return True

    def _load(self) -> None:
        self.offer.permitted = self.origin.permitted()
        self.history, hidden = load_history(self.conversation, end=self.last_message)
        self.origin = replace(self.origin, hidden_handles=hidden)

    def _between_rounds(self) -> None:
        quotas.settle(self.turn, self.origin.user)
        self.offer.permitted = self.origin.permitted()

    async def _round(self) -> bool:
        """One reply, and the calls in it. True if the model is to go on."""
        warmer = Warmer(origin=self.origin, permitted=self.offer.permitted)
        try:
            reply, (calls, tickets) = await self._ask(warmer)
            gated = any(call.state == Call.State.WAITING for call in calls)
            self.may_wait |= gated
            await self.offer.note_calls(calls)
            await self._run_calls(calls, tickets, partial(self._answer, warmer))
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
        turn, id = self.turn, uuid4()
        reply_events = events.ReplyEvents(id, emit=self.feed.emit, watch=warmer.watch)
        prompt = await self.media.load(self._prompt())
        reply, asked_at = Reply(reply_events), time.monotonic()
        failure: Exception | None = None
        try:
            async with self.cancellation.interruptible():
                with spans.model_request(self.accepted, reply, reply_events):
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
        admitted = await db.run_with_retries(
            store.store_reply,
            turn,
            reply,
            origin=replace(self.origin, reply=id),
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
        system = self.accepted.system_prompt + self.offer.directory()
        prompt = Prompt(self.accepted.model, system, tools, self.history, key)
        if tools and prompt.model.is_local:
            prompt = with_date_in_system(prompt)
        prompt, left_out = fit(prompt)
        if left_out:
            self._notice(left_out)
        return prompt

    def _halt(self) -> str:
        """Why no call of the reply that just ended may run, if there is a reason."""
        if self.cancellation.requested:
            return self._why_stopped()
        if self.turn.rounds >= settings.TOOLCRIB_MAX_ROUNDS:
            return f"The turn reached its limit of {self.turn.rounds} rounds."
        return ""

    def _answer(self, warmer: Warmer, ticket: dispatch.Ticket) -> Awaitable[Result] | None:
        """A result that comes from somewhere other than a fresh call to the tool's source."""
        if ticket.finished.tool is FINDER:
            return self.offer.find(ticket.finished.arguments)
        if ticket.finished.tool is CODE_TOOL:
            payer = Payer(partial(quotas.why_over_budget, self.origin.user), self._charge)
            on_progress = partial(self._tell_progress, ticket.call)
            return run_code(ticket, origin=self.origin, payer=payer, on_progress=on_progress)
        return warmer.take(ticket.finished)

    async def _charge(self, price: Decimal) -> None:
        """Charge for a call from code at once, so that the code's next call sees it."""
        self.turn.tool_cost += price
        await db.run_with_retries(quotas.charge_turn, self.turn)

    def _notice(self, text: str) -> None:
        if text not in self.turn.notices:
            self.turn.notices.append(text)
            self.feed.emit(events.custom("notice", {"text": text}))
