"""A running turn's events, as numbered server-sent frames in its worker's memory."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import orjson

FRAME_END = b"\n\n"
HEARTBEAT = b": heartbeat" + FRAME_END
BYTES_PER_BATCH = 65_536


def frame(event: dict[str, Any]) -> bytes:
    data = orjson.dumps(event)
    if not data.isascii():
        # Some clients split lines at these too.
        for separator in "\x85\u2028\u2029":
            data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return b"data: " + data + FRAME_END


def event_in(numbered_frame: bytes) -> dict[str, Any]:
    event: dict[str, Any] = orjson.loads(numbered_frame.partition(b"\ndata: ")[2])
    return event


class Feed:
    """One turn's frames. Readers keep only their place in them, so a slow one costs no memory."""

    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.closed = False
        self._changed = asyncio.Event()

    def emit(self, event: dict[str, Any]) -> None:
        self.frames.append(b"id: %d\n%b" % (len(self.frames) + 1, frame(event)))
        self.wake()

    def close(self, last: dict[str, Any]) -> None:
        self.closed = True
        self.emit(last)

    def wake(self) -> None:
        """Wake the readers. Those that find nothing new send a heartbeat."""
        self._changed.set()
        self._changed.clear()

    def batch(self, after: int) -> list[bytes]:
        """The next frames: as many as fit in one small write, or a single large one."""
        end, size = after, 0
        while end < len(self.frames):
            size += len(self.frames[end])
            if size > BYTES_PER_BATCH and end > after:
                break
            end += 1
        return self.frames[after:end]

    async def follow(self, after: int = 0) -> AsyncGenerator[bytes, None]:
        while after < len(self.frames) or not self.closed:
            if after >= len(self.frames):
                await self._changed.wait()
            batch = self.batch(after)
            after += len(batch)
            yield b"".join(batch) or HEARTBEAT
