"""Running a `run_code` call: queueing for a sandbox, and serving the code's requests."""

import asyncio
import logging
from contextlib import AsyncExitStack
from functools import partial

from django.conf import settings

from tools import db
from tools.calls import gate
from tools.calls.execution import Result, result_of
from tools.calls.plans import Plan
from tools.calls.progress import ProgressReport
from tools.calls.run import Caller
from tools.cancellation import uninterrupted
from tools.code.calls import CallsFromCode
from tools.code.sandbox import CodeError, HostFunction, Sandbox, Value
from tools.code.spec import CODE_TOOL
from tools.code.values import value_of_item
from tools.errors import Refusal
from tools.fairness import PerUserSemaphore
from tools.models import Call, StoredItem
from tools.results import storage
from tools.results.contents import MAX_FILES
from tools.results.parts import ReturnedFile, Spool, media_type_of
from tools.sources import Output

logger = logging.getLogger(__name__)

MAX_VARIABLES = 100

# Code that only computes ends within seconds, so it doesn't queue behind code that waits for tools.
_sandboxes_of_user = PerUserSemaphore(2)
_waiting_sandboxes, _computing_sandboxes = PerUserSemaphore(8), PerUserSemaphore(4)


async def run_code(ticket: gate.Ticket, *, origin: gate.Origin, caller: Caller) -> Result:
    """Run the ticket's code in a sandbox, and return its result. Cancelling this ends the code."""
    calls = CallsFromCode(ticket.call, origin, caller)
    output = await _CodeRun(ticket.call, calls, caller).output(ticket.finished.arguments["code"])
    result = await result_of(output, tool=CODE_TOOL, user=origin.user)
    connect_url = next((call.connect_url for call in ticket.call.made if call.connect_url), "")
    return result._replace(connect_url=connect_url)


class _NoPlaceToWait(Exception):
    """Raised when code is about to call a tool or sleep, but all waiting slots are taken."""


class _CodeRun:
    """Runs code within the worker's limits, and gives it stored items, tools and saved files."""

    def __init__(self, call: Call, calls: CallsFromCode, caller: Caller) -> None:
        self._call, self._calls, self._caller = call, calls, caller
        self._files: dict[str, ReturnedFile] = {}
        self._place = AsyncExitStack()  # Among the computing runs, or else the waiting ones.
        self._plan = Plan(call, calls.origin)
        self._may_wait, self._reads = False, 0
        self._sandbox: Sandbox | None = None  # None while the run is queued.

    async def output(self, code: str) -> Output:
        """Run the code, and return what it printed, returned and saved, or else its error."""
        try:
            async with (
                asyncio.timeout(seconds := settings.TOOLCRIB_CODE_SECONDS),
                _sandboxes_of_user.of(self._call.user_id),
            ):
                value = await self._run(code)
            await uninterrupted(db.run(self._plan.submit))
        except (CodeError, Refusal) as error:
            return self._failure(str(error))
        except TimeoutError:
            stopped = f"The code was stopped after {seconds:g} s in all. Do less in one run."
            not_run = f"Not run: no sandbox came free within {seconds:g} s. Try again later."
            return self._failure(stopped if self._sandbox else not_run)
        except db.UNREACHABLE:
            raise
        except Exception as error:  # Such as a process that can't start, or storage that is down.
            logger.exception("Could not run code")
            return self._failure(f"The run broke off with {type(error).__name__}.")
        finally:
            await self._calls.close()
        text = "\n".join(filter(None, [self._printed(), value]))
        if proposals := self._call.proposals:
            text = f"{text}\n[The code proposed {proposals} calls.]".strip()
        if not text.strip() and not self._files:
            text = "The code printed nothing. Print the answer, or end with an expression."
        return Output(text, files=list(self._files.values()), note=self._calls.note())

    async def _run(self, code: str) -> str:
        """Run the code in a computing slot, or restart it in a waiting slot if it must queue.

        Restarting is safe, since the code has not yet made a call.
        """
        try:
            return await self._run_in(_computing_sandboxes.of(None), code)
        except _NoPlaceToWait:
            self._sandbox, self._files, self._may_wait, self._reads = None, {}, True, 0
            self._plan = Plan(self._call, self._calls.origin)
            return await self._run_in(_waiting_sandboxes.of(None), code)

    async def _run_in(self, places: asyncio.Semaphore, code: str) -> str:
        functions: dict[str, HostFunction] = {
            "call": self._call_tool,
            "propose": self._propose,
            "read": self._read,
            "save_text": partial(self._save, default_type="text/plain"),
            "save_bytes": partial(self._save, default_type="application/octet-stream"),
            "wait": self._begin_waiting,
        }
        report = ProgressReport(None, None, "Setting up Python. This happens only once.")
        async with self._place:
            await self._place.enter_async_context(places)
            self._sandbox = Sandbox(
                functions, partial(self._caller.on_progress, self._call, report)
            )
            return await self._sandbox.run(code)

    async def _begin_waiting(self, *_: object) -> Value:
        """Move the run from a computing slot to a waiting slot, before its first call or sleep."""
        if not self._may_wait:
            if (places := _waiting_sandboxes.of(None)).locked():
                raise _NoPlaceToWait
            await self._place.aclose()
            await self._place.enter_async_context(places)
            self._may_wait = True
        return Value()

    async def _call_tool(self, name: str, arguments: Spool) -> Value:
        await self._begin_waiting()
        return await self._calls.call(name, arguments)

    async def _propose(self, name: str, arguments: Spool) -> Value:
        try:
            await db.run(self._plan.propose, name[:200], arguments)
        except Refusal as error:
            raise CodeError(str(error)) from None
        return Value()

    async def _read(self, handle: str, _: Spool) -> Value:
        """Return a stored result or file of the run's workspace."""
        self._reads += 1
        if self._reads > MAX_VARIABLES:
            raise CodeError(f"One run may read {MAX_VARIABLES} results and files.")
        item = await db.run(self._find, handle)
        if item.size > settings.TOOLCRIB_CODE_MEMORY_MB * 1e6 / 2:
            raise CodeError(f"{handle} is too large for the memory that code may hold.")
        return await value_of_item(item)

    def _find(self, handle: str) -> StoredItem:
        """Look up a stored item, and tell the gate that its sources have been read."""
        visible = {handle} - self._calls.origin.hidden_handles
        if not (item := storage.find(self._call.workspace_id, visible).get(handle)):
            raise CodeError(f"there is no {handle} here. Use a name that you were told.")
        self._call.sources = sorted({*self._call.sources, *item.sources})
        gate.note_read(self._call.workspace_id, item.sources)
        return item

    async def _save(self, name: str, content: Spool, *, default_type: str) -> Value:
        """Keep a file that the code saves for the user, replacing any of the same name."""
        others = [file for key, file in self._files.items() if key != name]
        if len(others) >= MAX_FILES:
            raise CodeError(f"One run may save {MAX_FILES} files.")
        limit = settings.TOOLCRIB_MAX_RESPONSE_BYTES
        if content.size + sum(file.content.size for file in others) > limit:
            raise CodeError(f"One run may save {limit:,} bytes.")
        file = ReturnedFile.named(name, media_type_of(name, default=default_type), content)
        # The model wrote it, and need not read it back.
        self._files[name] = file._replace(is_in_text=True)
        return Value()

    def _printed(self) -> str:
        return self._sandbox.printed.removesuffix("\n") if self._sandbox else ""

    def _failure(self, why: str) -> Output:
        if self._plan.calls:
            why += "\nNothing was proposed."
        if self._files:
            why += "\nNo file was saved."
        if not (printed := self._printed()).strip():
            return Output(why, is_error=True)
        # As the note, the error is read even if only a preview of the printed text is.
        return Output(printed, is_error=True, note=why)
