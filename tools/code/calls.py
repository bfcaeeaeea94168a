"""Running the tool calls that sandboxed code makes, through the same gate as a model's."""

from dataclasses import replace

from django.conf import settings
from django.db import transaction

from tools import budgets, db
from tools.calls import gate, outcomes
from tools.calls.arguments import Draft
from tools.calls.progress import ProgressReport
from tools.calls.run import Caller, run_call
from tools.cancellation import uninterrupted
from tools.code.sandbox import CodeError, Value
from tools.code.values import value_of_result
from tools.errors import OverLimit
from tools.models import Call, Channel
from tools.results.parts import Spool


class CallsFromCode:
    """Runs one script's tool calls one at a time, and lists them in the parent call's `made`.

    A result is recorded before the code sees it, so the gate knows all that the code has read.
    """

    def __init__(self, parent: Call, origin: gate.Origin, caller: Caller) -> None:
        # They belong to no reply, which keeps them out of the model's history.
        self.origin = replace(origin, reply=None, parent=parent, channel=Channel.CODE)
        self._parent, self._caller = parent, caller
        self._made: list[Call] = []
        self._last_note = ""
        self._room = settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS  # For all calls' arguments.
        parent.made = self._made

    async def call(self, name: str, arguments: Spool) -> Value:
        """Call a tool with arguments in JSON, and return its whole result with its headers."""
        if len(self._made) >= (limit := settings.TOOLCRIB_CODE_CALLS):
            raise CodeError(f"One run may make {limit} calls. Ask for larger pages, or for less.")
        draft = self._draft(name, arguments)
        [call], tickets = await uninterrupted(db.run(self._admit, draft))
        if not tickets:
            raise CodeError(f"{call.name}: {call.result}")
        report = ProgressReport(None, None, f"Call {len(self._made)}: {call.name}")
        self._caller.on_progress(self._parent, report)
        result = await run_call(tickets[0], Caller(why_barred=self._caller.why_barred))
        self._parent.sources = sorted({*self._parent.sources, *call.sources})
        if call.state != Call.State.DONE:
            raise CodeError(f"{call.name}: {call.preview or call.result}")
        self._last_note = result.note and f"[About the last call, {call.name}:]\n{result.note}"
        value = await value_of_result(result, user_id=call.user_id)
        return value._replace(headers={key.lower(): text for key, text in result.headers.items()})

    async def close(self) -> None:
        """Cancel the script's last tool call if it was still running when the script ended."""
        if self._made and self._made[-1].state == Call.State.RUNNING:
            last = Call.objects.filter(pk=self._made[-1].pk)
            await uninterrupted(db.run(outcomes.abandon, last, why="The code was stopped."))
            self._made[-1].state = Call.State.CANCELLED

    def note(self) -> str:
        """Build a note for the model: how many calls failed, and the last call's paging hints."""
        failed = sum(call.state != Call.State.DONE for call in self._made)
        count = f"[{failed} of the code's {len(self._made)} calls failed.]" if failed else ""
        return f"{count}\n{self._last_note}".strip()

    def _draft(self, name: str, arguments: Spool) -> Draft:
        """Build a call's draft. Raises `CodeError` once the run's arguments are too long in total.

        Every call is kept in the worker and in the log, so a run gets as much as one model call.
        """
        text = arguments.rewound().read(4 * self._room + 1).decode(errors="replace")
        if len(text) > self._room:
            limit = settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS
            raise CodeError(f"One run's calls may have {limit:,} characters of arguments in all.")
        self._room -= len(text)
        draft = Draft(name[:200])
        draft.write(text)
        return draft

    def _admit(self, draft: Draft) -> gate.Judged:
        """Put a call through the gate and save it. Raises `CodeError` if the run has been ended."""
        if self.origin.workspace.channel == Channel.MCP:
            try:
                budgets.check_client_rate(self.origin.user)
            except OverLimit as error:
                raise CodeError(str(error)) from None
        judged = gate.judge([draft], origin=self.origin)
        [call] = judged.calls
        call.position = len(self._made)
        running = Call.objects.filter(pk=self._parent.pk, state=Call.State.RUNNING)
        with transaction.atomic():
            # Its turn may have been reclaimed, or its conversation deleted.
            if not running.select_for_update().values_list("pk"):
                raise CodeError("This run has been ended.")
            call.save(force_insert=True)
        self._made.append(call)
        return judged
