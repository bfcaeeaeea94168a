"""A tool's long results and files, held in temporary files until they are stored."""

import asyncio
import mimetypes
import re
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, TypeVar

from tools.db import storable
from tools.fairness import PerUserSemaphore

T = TypeVar("T")

IN_MEMORY_BYTES = 64_000
BYTES = "application/octet-stream"
WITHHELD = "[A file that holds the source's credential, and so was not kept.]"
_MEDIA_TYPE = r"(?a)[\w.+-]{1,100}/[\w.+-]{1,100}"

# Few, so that few long results are in memory at once, however many calls are running.
_threads = ThreadPoolExecutor(max_workers=4, thread_name_prefix="results")
_each_user = PerUserSemaphore(1)


class Spool:
    """A byte buffer that moves from memory to a temporary file once it is large."""

    def __init__(self, data: bytes = b"") -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0
        self.write(data)

    def write(self, data: bytes) -> None:
        self.size += self._file.write(data)

    def rewound(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    def read(self) -> bytes:
        return self.rewound().read()


class ReturnedFile(NamedTuple):
    """A file that a tool returned, not yet stored."""

    name: str
    media_type: str
    content: Spool
    is_in_text: bool = False  # The answer's text already shows it.

    @classmethod
    def named(cls, name: str, media_type: str | None, content: Spool) -> "ReturnedFile":
        """Build a file from a service's untrusted name and media type, sanitising both."""
        name = re.split(r"[/\\]", storable(name))[-1]
        name = "".join(filter(str.isprintable, name))[-200:].strip(". ") or "file"
        if not media_type or media_type == BYTES or not re.fullmatch(_MEDIA_TYPE, media_type):
            media_type = media_type_of(name)
        elif "." not in name:
            name += mimetypes.guess_extension(media_type) or ""
        return cls(name, media_type, content)


def media_type_of(name: str, *, default: str = BYTES) -> str:
    media_type, compression = mimetypes.guess_type(f"./{name}")  # Never taken for a data: URL.
    return default if compression or not media_type else media_type


class Part(NamedTuple):
    """A tool's long text or file, prepared for storage along with its preview."""

    kind: str  # A `StoredItem.Kind`.
    name: str
    media_type: str
    content: Spool
    preview: str = ""  # What a model reads in place of all of it.
    shown: str = ""  # What it reads while there is room, if that is more than the preview.
    text: str = ""  # What could be read from a file.
    sent: Spool | None = None  # What a model can look at. It may be `content` itself.
    sent_type: str = ""


async def in_thread(function: Callable[[], T], *, user_id: int) -> T:
    """Run a function in the thread pool for large results, one at a time for each user."""
    async with _each_user.of(user_id):
        return await asyncio.get_running_loop().run_in_executor(_threads, function)
