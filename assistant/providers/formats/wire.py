"""What the three wires share: JSON, and reading server-sent events from bytes."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Protocol

import orjson

from assistant.providers.errors import Failure, failure_from
from assistant.providers.prompt import Prompt
from assistant.providers.reply import ProviderError, Reply, Stop
from tools.db import storable
from tools.text import compact

Json = dict[str, Any]

MAX_EVENT_BYTES = 32_000_000
MAX_ERROR_BYTES = 16_000
KEEP_ALIVES = (b"", b"null", b"ping", b"keep-alive", b"keepalive")
UNFINISHED = "the stream ended before the reply did"
UNREADABLE = "it sent an event that can't be read"
NOT_A_STREAM = "The provider doesn't stream this model. Choose another, or tell an administrator."


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # orjson refuses integers past 64 bits, and lone surrogates.
        return storable(compact(value)).encode()


def loads(data: bytes) -> Any:
    """The JSON value, or None if there is none."""
    try:
        return orjson.loads(data)
    except ValueError:
        try:
            return json.loads(data)  # It lets half of a surrogate pair through.
        except (ValueError, RecursionError):
            return None


def error_body(data: bytes) -> Any:
    """An error's JSON, or else its text. A proxy's HTML page says nothing worth showing."""
    text = data.decode(errors="replace").strip()
    return loads(data) or ("" if text.startswith("<") else text)


class Reader(ABC):
    """Fills a reply from one response's bytes, however they are split."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.is_done = False  # The wire's last event has come.
        self._rest = bytearray()  # A line that hasn't ended yet.
        self._data = b""  # The event being read.
        self._is_whole = True
        self._name = b""  # Of the event being read.
        self._stray = b""  # Lines that aren't events, such as a plain JSON error.

    @abstractmethod
    def on_event(self, event: Json) -> None: ...

    @abstractmethod
    def ending(self) -> Stop:
        """How the reply ended, once the stream has. Raises Failure if it didn't."""

    def feed(self, chunk: bytes) -> None:
        if self._rest or not chunk.endswith(b"\n"):
            chunk = self._whole_lines(chunk)
        for line in chunk.splitlines():
            if line.startswith(b"data:"):
                self._on_data(line[5:])
            elif line:
                self._on_other(line)
            elif not self._is_whole:
                raise Failure(UNREADABLE)  # To skip it could change a call's arguments.
            else:
                self._name = b""

    def close(self) -> None:
        self.feed(b"\n")
        if not self.is_done and (body := loads(self._stray)):
            if isinstance(body, dict) and body.get("usage") and not body.get("error"):
                raise ProviderError(NOT_A_STREAM)  # Each retry would be paid for.
            raise failure_from(body)
        if not self._is_whole:
            raise Failure(UNFINISHED)
        self.reply.end(self.ending())

    def as_written(self, key: str, value: Any) -> str:
        """Arguments that came as an object, in their own characters.

        Parsing has rounded long numbers and merged repeated keys, so they can't be written anew.
        """
        if isinstance(value, str):
            return value
        text = self._data.decode(errors="surrogatepass")
        for match in re.finditer(rf'"{key}"\s*:\s*', text):
            written = text[match.end() : json.JSONDecoder().raw_decode(text, match.end())[1]]
            if loads(written.encode(errors="surrogatepass")) == value:
                return written
        raise Failure(UNREADABLE)

    def _whole_lines(self, chunk: bytes) -> bytes:
        # A final CR may be half of a CRLF, so it waits.
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        if end:
            lines, self._rest = bytes(self._rest) + chunk[:end], bytearray(chunk[end:])
            return lines
        self._rest += chunk
        if len(self._rest) > MAX_EVENT_BYTES:
            raise Failure(UNREADABLE)
        return b""

    def _on_data(self, data: bytes) -> None:
        if self.is_done:
            return
        self._data = data = data if self._is_whole else self._data + b"\n" + data
        event = loads(data)
        if type(event) is dict:
            if self._name == b"error" or event.get("error"):
                raise failure_from(event)
            self._is_whole = True
            self.on_event(event)
        elif self._name == b"error":
            raise failure_from(error_body(data))
        elif data.strip() == b"[DONE]":
            self.is_done = True
        elif data.lstrip().startswith(b"{"):
            self._is_whole = False  # An event may go on over several lines.
            if len(data) > MAX_ERROR_BYTES:
                raise Failure(UNREADABLE)
        elif self._name != b"ping" and data.strip().lower() not in KEEP_ALIVES:
            raise Failure(UNREADABLE)

    def _on_other(self, line: bytes) -> None:
        if line.startswith(b"event:"):
            self._name = line[6:].strip()
        elif line.startswith(b"\xef\xbb\xbfdata:"):
            self._on_data(line[8:])
        elif line.startswith(b"error:"):  # Older llama.cpp.
            raise failure_from(error_body(line[6:]))
        elif len(self._stray) < MAX_ERROR_BYTES:
            self._stray += line


class Wire(Protocol):
    """A module that speaks one provider format."""

    PATH: str
    MODELS_PATH: str  # Where an address lists its models.
    HEADERS: dict[str, str]
    EXTRAS: tuple[str, ...]  # Request fields that help, but that some servers refuse.

    def request(self, prompt: Prompt, extras: Collection[str]) -> tuple[Json, int]:
        """The body, and the checksum of all that precedes the reply that it asks for."""

    def reader(self, reply: Reply) -> Reader: ...
