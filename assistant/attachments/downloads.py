"""Sending stored files to a client without holding them in memory, alone or in a zip file."""

import asyncio
import io
import zipfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import IO, Any

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import get_valid_filename

from tools.models import StoredItem

CHUNK_BYTES = 256 * 1024


def as_download(
    chunks: Iterator[bytes], *, name: str, media_type: str, in_memory: int = 0
) -> StreamingHttpResponse:
    """Build a response that streams the chunks as a file to download.

    `in_memory` is how many of its bytes are already held in memory.
    """

    async def each_in_a_thread() -> AsyncIterator[bytes]:
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            yield chunk

    headers = {
        "Content-Disposition": content_disposition_header(True, name),
        "Cache-Control": "private, no-store",
    }
    response = StreamingHttpResponse(each_in_a_thread(), content_type=media_type, headers=headers)
    vars(response)["held_bytes"] = in_memory + 2 * CHUNK_BYTES  # For `api.limits.sending`.
    return response


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def zipped(texts: Mapping[str, str], items: Sequence[StoredItem]) -> Iterator[bytes]:
    """Stream a zip file that holds these named texts and the stored items' files."""
    with zipfile.ZipFile(pipe := _Pipe(), "w") as archive:
        for name, text in texts.items():
            archive.writestr(name, text)
        for item in items:
            name = get_valid_filename(f"{item.handle}-{item.name[-100:]}")
            try:
                source = item.content.storage.open(str(item.content.name))
            except FileNotFoundError:
                archive.writestr(f"{name}.missing.txt", "This file is no longer in storage.\n")
                continue
            with archive.open(name, "w") as entry:
                for chunk in chunks_of(source):
                    entry.write(chunk)
                    yield pipe.take()
    yield pipe.take()


class _Pipe(io.RawIOBase):
    """A writable stream that buffers bytes until `take` removes them."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: Any) -> int:
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = self._written, bytearray()
        return bytes(taken)
