"""Reading a server's JSON-RPC messages before the SDK does.

The SDK holds each answer in memory several times over, and refuses all of it for one flaw, such as
half an emoji. So each message is spooled and parsed leniently here. The SDK gets a receipt in place
of any result, and whoever made the request exchanges that for the result with `claim`.
"""

import asyncio
import codecs
import io
import json
import logging
from collections.abc import AsyncIterable, AsyncIterator
from decimal import Decimal
from typing import Any
from uuid import uuid4

import httpx2
from django.conf import settings
from mcp.types import INTERNAL_ERROR

from tools.db import storable
from tools.results.parts import Spool
from tools.text import compact

logger = logging.getLogger(__name__)

UNCLAIMED_SECONDS = 60  # A result that is left this long answered a cancelled request.

_results: dict[str, Spool] = {}  # By receipt: the whole message that holds it.


class AnswerTooLarge(httpx2.RequestError):
    """Raised when the server's answer is over the size limit. The rest is not read."""


async def split(chunks: AsyncIterable[bytes], separator: str | None) -> AsyncIterator[Spool]:
    """Split a byte stream at each separator, and yield the pieces as spools of valid UTF-8."""
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("replace")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    piece, held = Spool(), ""
    async for chunk in chunks:
        text = held + decoder.decode(chunk)
        *ended, rest = text.split(separator) if separator else [text]
        for end in ended:
            yield _extended(piece, end)
            piece = Spool()
        _extended(piece, rest[:-1])
        held = rest[-1:]  # It may begin a separator.
    if _extended(piece, held + decoder.decode(b"", final=True)).size:
        yield piece


def _extended(piece: Spool, text: str) -> Spool:
    piece.write(text.encode())
    if piece.size > settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES:
        raise AnswerTooLarge("too large")
    return piece


def for_sdk(spool: Spool) -> bytes:
    """Clean up an MCP server's JSON-RPC message for the SDK, or return b"" if it is no object.

    A result is buffered, and replaced by a receipt: a key with which `claim` fetches it.
    """
    try:
        message = json.loads(spool.read(), strict=False)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        logger.debug("An MCP server sent something that is not a message")
        return b""
    if message.get("error"):
        message = {"id": message.get("id"), "error": error_in(message["error"])}
    elif "result" in message:
        _results[receipt := uuid4().hex] = spool
        asyncio.get_running_loop().call_later(UNCLAIMED_SECONDS, _results.pop, receipt, None)
        kind = message["result"].get("resultType") if isinstance(message["result"], dict) else None
        message = {"id": message.get("id"), "result": {"receipt": receipt, "resultType": kind}}
    return storable(compact(message | {"jsonrpc": "2.0"})).encode()


def event_for_sdk(spool: Spool) -> bytes:
    """Rewrite the message in one server-sent event with `for_sdk`. Other events stay the same."""
    lines = spool.read().split(b"\n")
    fields = [line for line in lines if line and not line.startswith(b"data:")]
    data = b"\n".join(line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:"))
    kinds = {line[6:].strip() for line in fields if line.startswith(b"event:")}
    if data and kinds <= {b"message", b""} and not (data := for_sdk(Spool(data))):
        return b""  # With its id, since a stream must not resume after an event that was cut off.
    return b"\n".join([*fields, b"data: " + data.replace(b"\n", b" "), b"", b""])


def error_in(error: Any) -> dict[str, Any]:
    """Convert a server's `error` value, whatever its shape, to a valid JSON-RPC error."""
    if not isinstance(error, dict):
        return {"code": INTERNAL_ERROR, "message": str(error)}
    code, message = error.get("code"), error.get("message")
    if type(code) is int and isinstance(message, str):
        return {"code": code, "message": message, "data": error.get("data")}
    return {"code": INTERNAL_ERROR, "message": compact(error)}


def claim(receipt: dict[str, Any]) -> Spool:
    """Remove and return the buffered JSON-RPC message that a receipt stands for."""
    return _results.pop(receipt["receipt"])


def result_in(spool: Spool, *, exact: bool = False) -> Any:
    """Parse a buffered JSON-RPC message and return its `result`, with Decimals if `exact`."""
    return json.loads(spool.read(), strict=False, parse_float=Decimal if exact else float)["result"]
