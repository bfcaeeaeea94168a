"""A running turn's events, as numbered server-sent frames in its worker's memory."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import orjson

FRAME_END = b"\n\n"
HEARTBEAT = b": heartbeat" + FRAME_END
FRAMES_PER_WRITE = 256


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
    """Readers share the frames and keep only their place, so a slow one costs no memory."""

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
        """Readers that find nothing new send a heartbeat."""
        self._changed.set()
        self._changed.clear()

    async def follow(self, after: int = 0) -> AsyncIterator[bytes]:
        while after < len(self.frames) or not self.closed:
            if after >= len(self.frames):
                await self._changed.wait()
            batch = self.frames[after : after + FRAMES_PER_WRITE]
            after += len(batch)
            yield b"".join(batch) or HEARTBEAT
