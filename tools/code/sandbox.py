"""Running Python in a Monty process, which has no files, network or environment.

Each run gets a new process, which takes a few milliseconds, so runs share nothing and none is kept
idle. Results cross as text and are parsed inside, where the limits on CPU and memory apply.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import pydantic_monty as monty
from django.conf import settings

from tools.code.errors import MAX_OUTPUT_BYTES, CodeError, explain
from tools.code.values import Text

HostFunction = Callable[..., Awaitable[Any]]

# JSON numbers that a float would round: 18 significant digits, or 14 before the point. If a result
# has one, all its fractions become Decimal, since Decimal and float can't be added together.
_LONG_FRACTIONS = [
    r"0\.0*[1-9][0-9]{17}",
    *(rf"[1-9][0-9]{{{before - 1}}}\.[0-9]{{{18 - before}}}" for before in range(1, 14)),
    r"[0-9]{14,}\.[0-9]",
]
_PATTERNS = {
    "_long_fraction": rf"(?:^|[:,\[])\s*-?(?:{'|'.join(_LONG_FRACTIONS)})",
    # Half an emoji, as a service leaves when it cuts a text. It is dropped, or no JSON would parse.
    "_half_emoji": r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..",
}
_PRELUDE = """
import decimal as _decimal
import json as _json
import re as _re

_headers = [{}]

def _loads(text):
    if _re.search(_long_fraction, text):
        return _json.loads(text, parse_float=_decimal.Decimal)
    return _json.loads(text)

def _parsed(text, may_be_json):
    if not may_be_json:
        return text
    try:
        return _loads(text)
    except ValueError:
        pass
    try:
        return _loads(_re.sub(_half_emoji, r"\\1", text))
    except ValueError:
        return text

def call(name, arguments=None):
    _headers[0] = {}
    written = _json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    text, may_be_json, _headers[0] = _call(name, written)
    return _parsed(text, may_be_json)

def headers():
    return _headers[0]

def save(name, text):
    _save(name, text)
"""
_OTHER_PAUSES = 1000  # Monty also pauses for imports, sleeps and unknown names.


class Sandbox:
    """One run. The host's `functions` take only text and bytes, and refuse with `CodeError`."""

    def __init__(self, functions: Mapping[str, HostFunction]) -> None:
        self._functions = functions
        self._printed = monty.CollectString(MAX_OUTPUT_BYTES)

    @property
    def printed(self) -> str:
        return self._printed.output

    async def run(self, code: str, variables: Mapping[str, Text]) -> str:
        """The last expression's value as text, or `CodeError`. Cancelling kills the process."""
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": settings.TOOLCRIB_CODE_CPU_SECONDS,
            "max_memory": settings.TOOLCRIB_CODE_MEMORY_MB * 1_000_000,
            "max_suspensions": settings.TOOLCRIB_CODE_CALLS + _OTHER_PAUSES,
        }
        pool = monty.AsyncMonty(
            min_processes=0,
            max_processes=1,
            execution_clock="cpu",
            request_timeout=settings.TOOLCRIB_CODE_SECONDS,
        )
        try:
            async with pool, pool.checkout(limits=limits) as session:
                await session.feed_run(_PRELUDE, inputs=_PATTERNS)
                for name, value in variables.items():
                    binding = f"{name} = _parsed(*_given)\n_given = None"
                    await session.feed_run(binding, inputs={"_given": tuple(value)})
                return await _shown(await self._evaluate(session, code), session)
        except monty.MontyError as error:
            raise CodeError(explain(error, code)) from None

    async def _evaluate(self, session: monty.AsyncMontySession, code: str) -> Any:
        step = await session.feed_start(code, print_callback=self._printed)
        while not isinstance(step, monty.MontyComplete):
            if (
                isinstance(step, monty.AsyncFunctionSnapshot)
                and step.function_name in self._functions
            ):
                function = self._functions[step.function_name]
                step = await step.resume(await _answer(function, step.args))
            else:  # With no mount or handler given, Monty refuses files and the environment.
                step = await step.resume_auto()
        return await asyncio.to_thread(getattr, step, "output")


async def _answer(function: HostFunction, arguments: tuple[Any, ...]) -> monty.ExternalResult:
    try:
        return {"return_value": await function(*arguments)}
    except CodeError as error:
        return {"exception": RuntimeError(str(error))}


async def _shown(value: Any, session: monty.AsyncMontySession) -> str:
    if value is not None and not isinstance(value, str):
        # In the sandbox, since a small value with shared parts can have an enormous repr.
        value = await session.feed_run(
            "f'{_value!r}'", inputs={"_value": value}, print_callback=monty.CollectString(0)
        )
    if len(value or "") > MAX_OUTPUT_BYTES:
        raise CodeError(
            f"The last expression is over {MAX_OUTPUT_BYTES:,} characters long. "
            "End with a summary, or give it to the user with save(name, text)."
        )
    return value or ""
