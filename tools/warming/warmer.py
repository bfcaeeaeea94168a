"""Speculative reads: sending a read-only call while the model is still writing its arguments."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import uuid4

from django.db import Error as DatabaseError
from django.db import transaction

from tools import budgets, db, tracing
from tools.calls.arguments import Draft, FinishedCall, finish
from tools.calls.execution import Result, execute, slots
from tools.calls.files import file_arguments
from tools.calls.gate import JUDGING_SECONDS, Origin, checking_time
from tools.calls.spans import ERROR_TYPES
from tools.cancellation import uninterrupted
from tools.errors import OverLimit
from tools.models import Call, Tool, WarmingCount
from tools.permissions import Permitted
from tools.warming.scanning import Place, Scanner

logger = logging.getLogger(__name__)

GUESSES_PER_REPLY = 16
LONGEST_GUESS = 100_000  # Characters. Bounds what one draft can cost the event loop.
PATIENCE = 0.25  # After this share of the tool's timeout, the call stops relying on its guess.


def why_not_warmed(tool: Tool) -> str:
    """The reason that the tool's calls may not be sent speculatively, or "" if they may."""
    if not tool.read_only:
        return "It is not read-only."
    if not tool.warm:
        return "It is not opted in."
    if tool.approvers:
        return "A rule has its calls approved."
    if tool.sends_outside:
        return "It sends data outside, so its calls may need approval."
    if file_arguments(tool):
        return "It takes files."
    if tool.calls_per_minute is not None:
        return "It has a rate limit, and a guess could take the permit that a real call needs."
    return ""


class GuessTrigger:
    """Watches streamed arguments, and decides when they are complete enough to send early."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._scanner = Scanner()
        self._missing = set(schema.get("required", ()))
        self._fragments: list[str] = []
        self._guessed_fields: int | None = None

    def feed(self, fragment: str) -> str | None:
        """Take the next streamed fragment, and return JSON arguments to send early, or None."""
        scanner = self._scanner
        if scanner.place is Place.LOST or scanner.length + len(fragment) > LONGEST_GUESS:
            scanner.place = Place.LOST
            return None
        known = len(scanner.fields)
        scanner.feed(fragment)
        self._fragments.append(fragment)
        self._missing.difference_update(closed.name for closed in scanner.fields[known:])
        first_pause = scanner.place is Place.AFTER_VALUE and self._guessed_fields is None
        if self._missing or self.holds or not (first_pause or scanner.place is Place.END):
            return None
        self._guessed_fields = len(scanner.fields)
        return "".join(self._fragments) + ("}" if first_pause else "")

    @property
    def holds(self) -> bool:
        """Whether the last guess at the arguments still matches all that has been streamed."""
        at_rest = self._scanner.place in (Place.AFTER_VALUE, Place.END)
        return at_rest and len(self._scanner.fields) == self._guessed_fields


@dataclass(eq=False)
class _Guess:
    tool: Tool
    task: asyncio.Task[None] = field(init=False)
    key: str = ""  # Set at the instant the read is sent.
    sent_at: float = 0
    answered_at: float = 0
    result: Result | None = None
    available: bool = True
    saved_ms: float | None = None  # Set once it has been served.

    @property
    def success(self) -> Result | None:
        return self.result if self.result and self.result.state == Call.State.DONE else None

    def drop(self) -> None:
        self.available = False
        self.task.cancel()


class Warmer:
    """Sends one reply's reads speculatively, and reuses a result if its arguments were right."""

    def __init__(self, *, origin: Origin, permitted: Permitted) -> None:
        self._origin, self._permitted = origin, permitted
        self._rules: dict[Draft, GuessTrigger] = {}
        self._standing: dict[Draft, _Guess] = {}
        self._guesses: list[_Guess] = []
        self._payments: list[Decimal] = []  # One is taken back for each call that is served.
        self._overtaken: list[Tool] = []  # Of proper reads that lost a race with their guess.

    def watch(self, draft: Draft) -> None:
        """Start or cancel a draft's speculative read. Call it after each streamed fragment."""
        tool = self._permitted.tools.get(draft.name)
        if tool is None or why_not_warmed(tool):
            return
        if draft not in self._rules:
            self._rules[draft] = GuessTrigger(tool.portable.schema)
        rule = self._rules[draft]
        text = rule.feed(draft.fragments[-1])
        if (text or not rule.holds) and draft in self._standing:
            self._standing.pop(draft).drop()
        if text and len(self._guesses) < GUESSES_PER_REPLY:
            guess = self._standing[draft] = _Guess(tool)
            guess.task = asyncio.create_task(self._read_early(guess, text))
            self._guesses.append(guess)

    def take(self, call: FinishedCall) -> Callable[[], Awaitable[Result]] | None:
        """Return a function that awaits the speculative read matching this call, or None."""
        for guess in self._guesses:
            if not guess.key:  # The reply is over, so sending it now could only double a read.
                guess.drop()
        candidates = [g for g in self._guesses if g.available and g.tool.pk == call.tool.pk]
        key = _key(call) if candidates else ""
        for guess in candidates:
            if guess.key == key:
                guess.available = False
                return partial(self._serve, guess, call, taken_at=time.monotonic())
        return None

    async def close(self) -> Decimal:
        """Drop unused speculative reads, save their counts, and return the price of wasted ones.

        What was paid for a read that was never sent is refunded.
        """
        for guess in self._guesses:
            guess.drop()
        if paying := [g.task for g in self._guesses if g.tool.price_per_call and not g.key]:
            await asyncio.wait(paying)
        counts = [_count(guess) for guess in self._guesses if guess.key]
        counts += [_waste(tool, tool.price_per_call) for tool in self._overtaken]
        self._guesses.clear()
        self._overtaken.clear()
        self._standing.clear()
        wasted = sum((count.wasted_price for count in counts), Decimal(0))
        refund, self._payments = sum(self._payments) - wasted, []
        try:
            if refund:
                await db.run(budgets.charge, self._origin.user.pk, cost=-refund)
            if counts:
                await db.run(WarmingCount.add, counts)
        except DatabaseError as error:
            logger.warning("Lost %d warming counts: %s", len(counts), type(error).__name__)
        return wasted

    async def _read_early(self, guess: _Guess, text: str) -> None:
        try:
            checked = await uninterrupted(db.run(self._check_guess, guess.tool.name, text))
        except DatabaseError as error:
            logger.warning("Did not warm %s: %s", guess.tool.name, type(error).__name__)
            return
        if checked:
            call, guess.key = checked
            guess.tool, guess.sent_at = call.tool, time.monotonic()
            with tracing.span(f"warm_tool {call.tool.name}") as span:
                guess.result = await self._read(call)
                if span and (error_type := ERROR_TYPES.get(guess.result.state)):
                    tracing.mark_failed(span, error_type)
            guess.answered_at = time.monotonic()

    def _check_guess(self, name: str, text: str) -> tuple[FinishedCall, str] | None:
        """Validate guessed arguments like a real call's, and pay the tool's price.

        Returns the call and its key for matching, or None if it may not be sent early.
        """
        tool = self._origin.permitted().tools.get(name)
        if tool is None or why_not_warmed(tool):
            return None
        if checking_time.left(self._origin.user.pk) < 2 * JUDGING_SECONDS:
            return None  # What is left is for real calls.
        with checking_time.counting(self._origin.user.pk):
            call = finish(Draft(name, fragments=[text]), tool)
        if not isinstance(call, FinishedCall):
            return None
        # A wrong guess must leave enough for the call itself.
        return (call, _key(call)) if self._pay(tool, spare=tool.price_per_call) else None

    def _pay(self, tool: Tool, *, spare: Decimal = Decimal(0)) -> bool:
        """Charge the tool's price, if it has one. Return False if a budget doesn't allow that."""
        if price := tool.price_per_call:
            try:
                with transaction.atomic():
                    budgets.pay(self._origin.user.pk, price, spare=spare)
            except OverLimit:
                return False
            self._payments.append(price)
        return True

    async def _serve(self, guess: _Guess, call: FinishedCall, *, taken_at: float) -> Result:
        self._payments.append(-call.tool.price_per_call)  # From here on, it is the call's price.
        await asyncio.wait([guess.task], timeout=PATIENCE * call.tool.timeout_seconds)
        if guess.success is None and not await uninterrupted(db.run(self._pay, call.tool)):
            await asyncio.wait([guess.task])  # The budget covers no second read.
            guess.saved_ms = 0
            return guess.result or Result(Call.State.FAILED, "The read was interrupted.")
        if guess.success is None:
            # It has failed, or it is hung or just slow: the call is sent, and they race.
            proper = asyncio.create_task(self._read(call))
            try:
                await asyncio.wait([guess.task, proper], return_when=asyncio.FIRST_COMPLETED)
                if guess.success is None:
                    return await proper
            finally:
                proper.cancel()
            self._overtaken.append(call.tool)
        guess.saved_ms = (min(taken_at, guess.answered_at) - guess.sent_at) * 1000
        return guess.success

    async def _read(self, call: FinishedCall) -> Result:
        # Never the call's own key: a service would answer the real call with the guess's result.
        async with slots.of(self._origin.user.pk):
            return await execute(call, user=self._origin.user, idempotency_key=str(uuid4()))


def _key(call: FinishedCall) -> str:
    """Hash a call's tool and arguments, to match it exactly with a speculative read."""
    identity = [call.tool.pk, call.tool.fingerprint, call.arguments]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def _count(guess: _Guess) -> WarmingCount:
    if guess.saved_ms is not None:
        return WarmingCount(tool_id=guess.tool.pk, hits=1, saved_ms=guess.saved_ms)
    return _waste(guess.tool, guess.result.price if guess.result else guess.tool.price_per_call)


def _waste(tool: Tool, price: Decimal) -> WarmingCount:
    return WarmingCount(tool_id=tool.pk, wasted=1, wasted_price=price)
