"""A turn's main loop: select tools, ask the model and run its calls, until it has answered."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from typing import cast
from uuid import UUID, uuid4

from django.conf import settings

from assistant.attachments.media import MediaLoader
from assistant.providers.client import stream_reply
from assistant.providers.context import fit
from assistant.providers.prompt import AssistantMessage, Prompt, UserMessage
from assistant.providers.reply import Reply, Stop
from assistant.turns import events, spans, store
from assistant.turns.accepting import ChatTurn
from assistant.turns.feed import Feed
from assistant.turns.history import Branch, load_history, past_calls
from assistant.turns.offered_tools import FINDER, OfferedTools
from assistant.turns.run import TurnRun, milliseconds
from assistant.turns.tool_log import History
from tools import budgets, db
from tools.calls.gate import Judged, Origin, Ticket
from tools.calls.run import Answer
from tools.cancellation import Cancellation
from tools.code.run import run_code
from tools.code.spec import CODE_TOOL
from tools.models import Call
from tools.permissions import Permitted
from tools.warming.warmer import Warmer

BEHIND_RUN_SECONDS = 0.5
NOTICES = {
    Stop.CUT_OFF: "The answer was cut off at the model's output limit. Ask it to go on.",
    Stop.REFUSED: "The model refused to answer.",
}


class TurnLoop(TurnRun):
    """Runs a turn in a conversation, asking the model again after each reply that has calls."""

    accepted: ChatTurn
    last_message: UUID

    def __init__(self, accepted: ChatTurn, *, feed: Feed, cancellation: Cancellation) -> None:
        super().__init__(accepted, feed=feed, cancellation=cancellation)
        self.conversation, self.last_message = accepted.conversation, cast(UUID, self.turn.after)
        self.origin = Origin(
            self.conversation.workspace, turn=self.turn.pk, without_tools=accepted.without_tools
        )
        self.offer = OfferedTools(self.conversation, accepted.model, accepted.system_prompt)
        self.media = MediaLoader()
        self.history: History = []
        self._today = ""
        self._warmer: Warmer | None = None  # The present round's.

    def answer_for(self, ticket: Ticket) -> Answer | None:
        if ticket.finished.tool is FINDER:
            return partial(self.offer.find, ticket.finished.arguments)
        if ticket.finished.tool is CODE_TOOL:
            return partial(run_code, ticket, origin=self.origin, caller=self)
        return self._warmer.take(ticket.finished) if self._warmer else None

    async def _work(self) -> None:
        if self.conversation.workspace.parent_id:
            await self._wait_for_other_runs()
        if await self._begin():
            while await self._round():
                await db.run_with_retries(self._between_rounds)

    async def _wait_for_other_runs(self) -> None:
        """Wait until no other run of this turn's routine has an earlier turn under way.

        That can happen when an approval resumes an earlier run.
        """
        while await db.run_with_retries(store.is_behind_another_run, self.turn):
            self._notice("A routine's runs take turns, and another was under way.")
            async with self.cancellation.interruptible():
                await asyncio.sleep(BEHIND_RUN_SECONDS)

    async def _begin(self) -> bool:
        """Run any approved calls, load the history and select tools, before the first request.

        Return False if another turn is to ask the model instead.
        """
        if decided := self.accepted.decided:
            await super()._work()
            if not await db.run_with_retries(store.claim_continuation, self.turn, decided[0]):
                return False
            await db.run_with_retries(budgets.check, self.turn.user_id)
        permitted, branch = self.accepted.opening or await db.run_with_retries(self._load)
        self._continue_from(permitted, branch)
        with spans.selection(self.offer):
            card = await self.offer.select(branch, continued=bool(decided))
        self.turn.selection, self.turn.selection_ms = card, card["milliseconds"]
        self.feed.emit(events.Report("selection", dict(card)))
        return True

    def _load(self) -> tuple[Permitted, Branch]:
        permitted, model = self.origin.permitted(), self.accepted.model
        end = self.last_message
        return permitted, load_history(self.conversation, end=end, model=model, permitted=permitted)

    def _continue_from(self, permitted: Permitted, branch: Branch) -> None:
        self.offer.permitted, self.history, self._today = permitted, branch.messages, branch.today
        typed = [message.text for message in self.history if isinstance(message, UserMessage)]
        self.origin = replace(
            self.origin, hidden_handles=branch.hidden_handles, typed=typed, quoted=branch.quoted
        )

    def _between_rounds(self) -> None:
        store.charge(self.turn)
        budgets.check(self.turn.user_id)
        self.offer.permitted = self.origin.permitted()

    async def _round(self) -> bool:
        """Ask the model for one reply and run its calls. Return whether to ask it again."""
        warmer = self._warmer = Warmer(origin=self.origin, permitted=self.offer.permitted)
        try:
            reply, (calls, tickets) = await self._ask(warmer)
            gated = any(call.state == Call.State.WAITING for call in calls)
            await self.offer.note_reply(self.last_message, calls)
            await self._run_calls(calls, tickets)
        finally:
            wasted = await warmer.close()
            self.turn.tool_cost += wasted
        # A plan waits, and so may writes that an allowance passed, after one has failed.
        gated |= any(call.proposed or call.paused for call in calls)
        self.cancellation.check()
        if reply.stop in NOTICES:
            self._notice(NOTICES[reply.stop])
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
            # Other turns gave some of the results.
            self._continue_from(*await db.run_with_retries(self._load))
        else:
            past = await db.run_with_retries(past_calls, calls)
            self.history.append(AssistantMessage(reply.text, reply.reasoning, past, reply.native))
        return True

    async def _ask(self, warmer: Warmer) -> tuple[Reply, Judged]:
        """Stream one reply from the model and store it. Return it, with its checked tool calls.

        A reply that breaks off is stored too, and no call is cleared to run before it is stored.
        """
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
        self._count(reply, asked_at=asked_at, first_output_at=reply_events.first_output_at)
        if failure and not reply_events.first_output_at:
            raise failure
        judged = await db.run_with_retries(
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
            self._tell(judged.calls)
            raise failure
        return reply, judged

    def _prompt(self) -> Prompt:
        prompt = self.offer.prompt(self.history)
        prompt, left_out = fit(replace(prompt, system=prompt.system + self._today))
        if left_out:
            self._notice(left_out)
        return prompt

    def _halt(self) -> str:
        """The reason not to run the latest reply's calls, a Stop or the limit on rounds, or ""."""
        if self.cancellation.requested:
            return self.cancellation.reason
        if self.turn.rounds >= settings.TOOLCRIB_MAX_ROUNDS:
            return f"The turn reached its limit of {self.turn.rounds} rounds."
        return ""

    def _count(self, reply: Reply, *, asked_at: float, first_output_at: float) -> None:
        """Add one model request's tokens, cost and timings to the turn's totals."""
        turn, usage = self.turn, reply.usage
        turn.rounds += 1
        turn.input_tokens += usage.input_tokens
        turn.cached_tokens += usage.cached_tokens
        turn.output_tokens += usage.output_tokens
        turn.usage_is_estimate |= usage.is_estimate
        if (cost := self.accepted.model.cost_of(usage)) is not None:
            turn.cost = (turn.cost or 0) + cost
        if first_output_at:
            turn.first_token_ms += milliseconds(asked_at, first_output_at)
        if ends := [draft.times[-1] for draft in reply.drafts if draft.times]:
            turn.writing_ms += milliseconds(reply.drafts[0].started, max(ends))

    def _notice(self, text: str) -> None:
        if text not in self.turn.notices:
            self.turn.notices.append(text)
            self.feed.emit(events.Report("notice", {"text": text}))
