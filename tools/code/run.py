"""One call of `run_code`, from its ticket to its result."""

import asyncio
import logging
import re

from django.conf import settings

from tools import db
from tools.calls import gate
from tools.calls.execution import Result, result_of
from tools.calls.run import Caller
from tools.code.calls import CallsFromCode
from tools.code.errors import CodeError
from tools.code.spec import CODE_TOOL
from tools.code.values import Text, text_of_item, variables_in
from tools.fairness import PerUserSemaphore
from tools.models import Call
from tools.preloading import preload
from tools.results import storage
from tools.results.contents import MAX_FILES
from tools.results.parts import ReturnedFile, Spool, in_thread, media_type_of
from tools.sources import Output

logger = logging.getLogger(__name__)

MAX_VARIABLES = 100

# Code that only computes ends within seconds, so it doesn't queue behind code that waits for tools.
_MAY_WAIT = re.compile(r"\b(call|sleep)\b")
_sandboxes_of_user = PerUserSemaphore(2)
_waiting_sandboxes, _computing_sandboxes = PerUserSemaphore(8), PerUserSemaphore(4)


async def run_code(ticket: gate.Ticket, *, origin: gate.Origin, caller: Caller) -> Result:
    """Run the ticket's code in a sandbox, and return its result. Cancelling this ends the code."""
    calls = CallsFromCode(ticket.call, origin, caller)
    output = await _CodeRun(ticket.call, calls).output(ticket.finished.arguments["code"])
    result = await result_of(output, tool=CODE_TOOL, user=origin.user)
    connect_url = next((call.connect_url for call in ticket.call.made if call.connect_url), "")
    return result._replace(connect_url=connect_url)


class _CodeRun:
    def __init__(self, call: Call, calls: CallsFromCode) -> None:
        self._call, self._calls = call, calls
        self._files: dict[str, ReturnedFile] = {}
        self._unbound: dict[str, str] = {}  # Why each handle is not a variable.

    async def output(self, code: str) -> Output:
        await preload("tools.code.sandbox")
        from tools.code.sandbox import Sandbox

        sandbox = Sandbox({"_call": self._calls.call, "_save": self._save})
        of_worker = _waiting_sandboxes if _MAY_WAIT.search(code) else _computing_sandboxes
        why_late = "Not run: no sandbox came free within {:g} s. Try again later."
        try:
            async with (
                asyncio.timeout(seconds := settings.TOOLCRIB_CODE_SECONDS),
                _sandboxes_of_user.of(self._call.user_id),
                of_worker.of(None),
            ):
                why_late = "The code was stopped after {:g} s in all. Do less in one run."
                value = await sandbox.run(code, await self._variables(code))
        except CodeError as error:
            return self._failure(sandbox.printed, str(error))
        except TimeoutError:
            return self._failure(sandbox.printed, why_late.format(seconds))
        except db.UNREACHABLE:
            raise
        except Exception as error:  # Such as a process that can't start, or storage that is down.
            logger.error("Could not run code: %s", type(error).__name__)
            return self._failure(sandbox.printed, f"The run broke off with {type(error).__name__}.")
        finally:
            await self._calls.close()
        text = "\n".join(filter(None, [sandbox.printed.removesuffix("\n"), value]))
        if not text.strip() and not self._files:
            text = "The code printed nothing. Print the answer, or end with an expression."
        return Output(text, files=list(self._files.values()), note=self._calls.note())

    def _failure(self, printed: str, why: str) -> Output:
        for handle, reason in self._unbound.items():
            if (undefined := f"NameError: name '{handle}' is not defined") in why:
                why = why[: why.index(undefined)] + f"NameError: {reason}"
        if self._files:
            why += "\nNo file was saved."
        if not printed.strip():
            return Output(why, is_error=True)
        # As the note, the error is read even if only a preview of the printed text is.
        return Output(printed.removesuffix("\n"), is_error=True, note=why)

    async def _variables(self, code: str) -> dict[str, Text]:
        if not (handles := await asyncio.to_thread(variables_in, code)):
            return {}
        if len(handles) > MAX_VARIABLES:
            raise CodeError(f"One run may read {MAX_VARIABLES} results and files.")
        return await db.run(self._read, handles)

    def _read(self, handles: set[str]) -> dict[str, Text]:
        visible = handles - self._calls.origin.hidden_handles
        items, variables = storage.find(self._call.workspace_id, visible), {}
        self._call.sources = sorted({source for item in items.values() for source in item.sources})
        gate.note_read(self._call.workspace_id, self._call.sources)
        room = settings.TOOLCRIB_CODE_MEMORY_MB * 1e6 / 2
        for handle in handles - items.keys():
            self._unbound[handle] = f"there is no {handle} here. Use a name that you were told."
        for handle, item in items.items():
            try:
                variables[handle] = text_of_item(item)
            except storage.NotText as error:
                self._unbound[handle] = f'{error} To give it to a tool, write "{handle}" in quotes.'
                continue
            if (room := room - len(variables[handle].text)) < 0:
                raise CodeError("These results and files are too large together. Read fewer.")
        return variables

    async def _save(self, name: object, content: object) -> None:
        """Keep a file for the user. Saving under the same name again replaces it."""
        if not isinstance(name, str) or not isinstance(content, str | bytes):
            raise CodeError("Write save(name, text), with a file name and text or bytes.")
        others = [file for key, file in self._files.items() if key != name]
        if len(others) >= MAX_FILES:
            raise CodeError(f"One run may save {MAX_FILES} files.")
        room = settings.TOOLCRIB_MAX_RESPONSE_BYTES - sum(file.content.size for file in others)
        self._files[name] = await in_thread(
            lambda: _file(name, content, room=room), user_id=self._call.user_id
        )


def _file(name: str, content: str | bytes, *, room: int) -> ReturnedFile:
    data = content.encode() if isinstance(content, str) else content
    if len(data) > room:
        raise CodeError(f"One run may save {settings.TOOLCRIB_MAX_RESPONSE_BYTES:,} bytes.")
    name = name[-200:]
    usual = "text/plain" if isinstance(content, str) else "application/octet-stream"
    file = ReturnedFile.named(name, media_type_of(name, default=usual), Spool(data))
    return file._replace(is_in_text=True)  # The model wrote it, and need not read it back.
