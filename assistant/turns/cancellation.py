import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Stopped(Exception):
    """The turn was cancelled."""


class Cancellation:
    """Stops a turn, but only where that is safe: never halfway through storing something."""

    def __init__(self) -> None:
        self.requested = False
        self.error = ""  # Empty when it is the user who stops the turn.
        self._scopes: set[asyncio.Timeout] = set()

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
        """Inside this block, a request cancels what is awaited and raises `Stopped`."""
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
