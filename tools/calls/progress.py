"""Timing out running calls. Each progress report extends the timeout, up to a hard limit."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from django.conf import settings

from tools.db import storable
from tools.decorator import Progress

SECONDS_BETWEEN_REPORTS = 0.25


class ProgressReport(NamedTuple):
    done: float | None
    total: float | None
    message: str


Listener = Callable[[ProgressReport], None]


class CallTimer:
    """Times out a call that neither answers nor reports progress for `seconds`."""

    def __init__(self, seconds: float, listener: Listener | None) -> None:
        self._loop, self._seconds, self._listener = asyncio.get_running_loop(), seconds, listener
        self._longest = max(seconds, settings.TOOLCRIB_MAX_CALL_SECONDS)
        self._timeout: asyncio.Timeout | None = None
        self._hard_limit, self._heard_at, self._told_at = math.inf, -math.inf, -math.inf

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Progress]:
        self._hard_limit = self._loop.time() + self._longest
        try:
            async with asyncio.timeout(self._seconds) as self._timeout:
                yield Progress(self._report)
        finally:
            self._timeout = None

    def why_timed_out(self) -> str:
        if self._heard_at == -math.inf:
            return f"The tool did not answer within {self._seconds:g} s."
        if self._heard_at + self._seconds >= self._hard_limit:
            return f"The tool was still working after {self._longest:g} s, the limit for a call."
        return f"The tool reported progress, and then nothing for {self._seconds:g} s."

    def _report(self, done: float | None, total: float | None, message: str) -> None:
        """Pass a progress report from any thread to the event loop, unless the call has ended."""
        if self._timeout:
            report = ProgressReport(_finite(done), _finite(total), storable(message[:200]))
            self._loop.call_soon_threadsafe(self._on_report, report)

    def _on_report(self, report: ProgressReport) -> None:
        if self._timeout is None or self._timeout.expired():
            return
        now = self._heard_at = self._loop.time()
        self._timeout.reschedule(min(now + self._seconds, self._hard_limit))
        if self._listener and now - self._told_at >= SECONDS_BETWEEN_REPORTS:
            self._told_at = now
            self._listener(report)


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
