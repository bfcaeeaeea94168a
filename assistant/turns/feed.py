"""A running turn's events, in its worker's memory."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from typing import NamedTuple

from assistant.turns.events import Event

BYTES_PER_CHUNK = 65_536
EVENTS_PER_BATCH = 256


class Batch(NamedTuple):
    """The next events of a turn, for a reader. An empty batch is a heartbeat."""

    events: Sequence[Event]
    after: int | None = None  # How many came before. None if a client can't resume from these.


class Feed:
    """The in-memory list of one turn's events, which any number of readers can follow.

    A reader keeps only its position, so a slow one costs no memory.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.closed = False
        self._changed = asyncio.Event()

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self.wake()

    def close(self, last: Event) -> None:
        self.closed = True
        self.emit(last)

    def wake(self) -> None:
        """Wake every reader that waits for events. One that finds none gets an empty batch."""
        self._changed.set()
        self._changed.clear()

    async def follow(self, after: int = 0) -> AsyncGenerator[Batch, None]:
        """Yield the events after the first `after`, as they come, until the turn has ended."""
        while after < len(self.events) or not self.closed:
            if after >= len(self.events):
                await self._changed.wait()
            batch = Batch(self.events[after : after + EVENTS_PER_BATCH], after)
            after += len(batch.events)
            yield batch


def in_chunks(encoded: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Group encoded events into lists of up to `BYTES_PER_CHUNK`. A larger event goes alone."""
    chunk: list[bytes] = []
    size = 0
    for one in encoded:
        if chunk and size + len(one) > BYTES_PER_CHUNK:
            yield chunk
            chunk, size = [], 0
        chunk.append(one)
        size += len(one)
    if chunk:
        yield chunk
