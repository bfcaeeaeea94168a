"""The calls that one run of code makes. Each goes through dispatch, as a model's own does."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple, TypeVar

from django.conf import settings
from django.db import transaction

from tools import db
from tools.calls import dispatch
from tools.calls.arguments import Draft
from tools.calls.execution import Result
from tools.calls.progress import Listener, ProgressReport
from tools.code.errors import CodeError
from tools.code.values import headers_of, text_of_result
from tools.models import Call
from tools.results.parts import in_thread

T = TypeVar("T")


class Payer(NamedTuple):
    """How calls from code are paid for. Budgets belong to a higher package."""

    why_over_budget: Callable[[], str]  # Empty while there is budget left. It may query.
    charge: Callable[[Decimal], Awaitable[None]]


class CallsFromCode:
    """Makes one call at a time, and adds each to its parent's `made`.

    A result is recorded before the code sees it, so the gate knows all that the code has read.
    """

    def __init__(
        self, parent: Call, origin: dispatch.Origin, payer: Payer, on_progress: Listener | None
    ) -> None:
        # They belong to no reply, which keeps them out of the model's history.
        self.origin = replace(origin, channel=Call.Channel.CODE, reply=None, parent=parent.id)
        self._parent, self._payer, self._on_progress = parent, payer, on_progress
        self._made: list[Call] = []
        self._last_note = ""
        parent.made = self._made

    async def call(self, name: object, arguments: object) -> tuple[str, bool, dict[str, str]]:
        """The result's text, whether it may be JSON, and its headers."""
        if not isinstance(name, str) or not isinstance(arguments, str):
            raise CodeError("Write call(name, arguments), with the tool's name in quotes.")
        if len(self._made) >= (limit := settings.TOOLCRIB_CODE_CALLS):
            raise CodeError(f"One run may make {limit} calls. Ask for larger pages, or for less.")
        draft = Draft(name[:200])
        draft.write(arguments)
        [call], tickets = await _uninterrupted(db.run(self._admit, draft))
        if not tickets:
            raise CodeError(f"{call.name}: {call.result}")
        if self._on_progress:
            self._on_progress(ProgressReport(None, None, f"Call {len(self._made)}: {call.name}"))
        result = await dispatch.run(tickets[0])
        await _uninterrupted(self._record(call, result))
        if call.state != Call.State.DONE:
            raise CodeError(f"{call.name}: {call.preview or call.result}")
        self._last_note = result.note and f"[About the last call, {call.name}:]\n{result.note}"
        text = await in_thread(lambda: text_of_result(result), user_id=call.user_id)
        return (*text, headers_of(result))

    async def close(self) -> None:
        """Give a result to the call that was running when the code was stopped, if any."""
        if self._made and self._made[-1].state == Call.State.RUNNING:
            stopped = Result(Call.State.CANCELLED, "The code that made this call was stopped.")
            await _uninterrupted(self._record(self._made[-1], stopped))

    def note(self) -> str:
        """What the model should know even if its code prints none of it, such as a next page."""
        failed = sum(call.state != Call.State.DONE for call in self._made)
        count = f"[{failed} of the code's {len(self._made)} calls failed.]" if failed else ""
        return f"{count}\n{self._last_note}".strip()

    def _admit(self, draft: Draft) -> dispatch.Admitted:
        if why := self._payer.why_over_budget():
            state = Call.State.CANCELLED
            admitted = dispatch.reject_all([draft], origin=self.origin, state=state, why=why)
        else:
            admitted = dispatch.judge([draft], origin=self.origin)
        [call] = admitted.calls
        call.position = len(self._made)
        running = Call.objects.filter(pk=self._parent.pk, state=Call.State.RUNNING)
        with transaction.atomic():
            # Its turn may have been reclaimed, or its conversation deleted.
            if not running.select_for_update().values_list("pk"):
                raise CodeError("This run has been ended.")
            call.save(force_insert=True)
        self._made.append(call)
        return admitted

    async def _record(self, call: Call, result: Result) -> None:
        await db.run_with_retries(dispatch.record, call, result)
        if result.price:
            await self._payer.charge(result.price)


async def _uninterrupted(work: Awaitable[T]) -> T:
    """Finish the work even if cancelled meanwhile, so that no call is left half stored."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
