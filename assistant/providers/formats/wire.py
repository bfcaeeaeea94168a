"""What the three wires share: JSON, and reading server-sent events from bytes."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from decimal import Decimal
from typing import Any, Protocol

import orjson

from assistant.providers.errors import Failure, failure_from
from assistant.providers.prompt import Prompt
from assistant.providers.reply import ProviderError, Reply, Stop, Usage
from tools.db import storable
from tools.text import compact

Json = dict[str, Any]

MAX_EVENT_BYTES = 32_000_000
MAX_ERROR_BYTES = 16_000
NATIVE_ADDITIONS = "native_additions"  # Among the extras: the wire's own way to add tools.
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
    """Parse JSON. Return None if it is invalid."""
    try:
        return orjson.loads(data)
    except ValueError:
        try:
            return json.loads(data)  # It lets half of a surrogate pair through.
        except (ValueError, RecursionError):
            return None


def error_body(data: bytes) -> Any:
    """Parse an error response as JSON, or else return its text. An HTML page gives ""."""
    text = data.decode(errors="replace").strip()
    return loads(data) or ("" if text.startswith("<") else text)


def openai_usage(counts: Json, *, sent: str, written: str) -> Usage:
    """Convert OpenAI's token counts to a Usage. `sent` and `written` are their keys' names."""
    details = counts.get(f"{sent}_details") or {}
    read = int(counts.get(sent) or 0)
    # xAI and Gemini bill reasoning as output, but count it only in the total.
    output = max(int(counts.get(written) or 0), int(counts.get("total_tokens") or 0) - read)
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    cache_writes = int(details.get("cache_write_tokens") or 0)
    return Usage(read, int(cached or 0), cache_writes, output, cost=reported_cost(counts))


def reported_cost(counts: Json) -> Decimal | None:
    """The cost in US dollars that a usage report states, or None. Only OpenRouter's has one."""
    amounts = [counts.get("cost")]
    if counts.get("is_byok"):  # With the maker's own key, `cost` is only OpenRouter's fee.
        amounts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    if all(isinstance(amount, int | float) and 0 <= amount < 1e6 for amount in amounts):
        return sum((Decimal(str(amount)) for amount in amounts), Decimal(0))
    return None


class Reader(ABC):
    """Parses a stream of server-sent events into a Reply. Each wire has a subclass."""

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
        """Return why the model stopped, once the stream is over. Raises Failure if it broke off."""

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
        """Return the original JSON text of the current event's `key`, whose parsed form is `value`.

        Encoding `value` again would not do: parsing rounds long numbers and merges repeated keys.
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
    """The interface of a module that builds requests and reads streams in one provider format."""

    PATH: str
    MODELS_PATH: str  # Where an address lists its models.
    HEADERS: dict[str, str]
    EXTRAS: tuple[str, ...]  # Request fields that help, but that some servers refuse.
    BETAS: dict[str, str]  # The value of the `anthropic-beta` header that an extra needs.

    def request(self, prompt: Prompt, extras: Collection[str]) -> tuple[Json, int]:
        """Build the request's body. Also return a checksum of the prompt as it is sent."""

    @property
    def reader(self) -> type[Reader]: ...
