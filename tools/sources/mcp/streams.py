"""The SDK's pair of streams, for a transport that only moves text.

The SDK's own stdio client has no size limit and hides its process, and its SSE client lets a call
whose POST was refused wait for ever. Here an error in sending is raised in the call that sent it.
"""

import json
import logging
from collections.abc import Awaitable, Callable

from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

logger = logging.getLogger(__name__)


class Incoming(ObjectReceiveStream[SessionMessage]):
    """`read` returns the next message's text, and raises `anyio.EndOfStream` after the last."""

    def __init__(self, read: Callable[[], Awaitable[str]]) -> None:
        self._read = read

    async def receive(self) -> SessionMessage:
        while True:
            text = await self._read()
            try:
                message = jsonrpc_message_adapter.validate_python(json.loads(text), by_name=False)
                return SessionMessage(message)
            except (ValueError, RecursionError):
                logger.info("An MCP server sent something that is not a message")

    async def aclose(self) -> None:
        """The transport closes what it opened."""


class Outgoing(ObjectSendStream[SessionMessage]):
    def __init__(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._write = write

    async def send(self, item: SessionMessage) -> None:
        await self._write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    async def aclose(self) -> None:
        """The transport closes what it opened."""
