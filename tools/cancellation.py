"""Stopping async work, but only at the points where that is safe."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

T = TypeVar("T")

STOPPED = "The user stopped the turn."


class Stopped(Exception):
    """Raised inside work whose cancellation has been requested."""


class Cancellation:
    """A cooperative cancel flag. It takes effect only at `check` and inside `interruptible`."""

    def __init__(self) -> None:
        self.requested = False
        self.error = ""  # Empty when it is the user who stops the work.
        self._scopes: set[asyncio.Timeout] = set()

    @property
    def reason(self) -> str:
        return self.error or STOPPED

    def request(self, error: str = "") -> None:
        if not self.requested:
            self.requested, self.error = True, error
            for scope in self._scopes:
                scope.reschedule(0)

    def check(self) -> None:
        if self.requested:
            raise Stopped

    @asynccontextmanager
    async def interruptible(self, when: bool = True) -> AsyncIterator[None]:
        """Let a cancel request interrupt the block by raising `Stopped`, if `when` is true."""
        try:
            async with asyncio.timeout(None) as scope:
                if when:
                    self.check()
                    self._scopes.add(scope)
                yield
        except TimeoutError:
            self.check()
            raise
        finally:
            self._scopes.discard(scope)


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await the work to its end, delaying any cancellation of this task until then."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
