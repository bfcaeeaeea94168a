"""The three ways to reach a server: a command, Streamable HTTP and the older HTTP+SSE.

Only the second uses the SDK's transport. Its stdio client has no size limit and hides its process,
and its SSE client lets a call whose POST was refused wait for ever.
"""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TextIO

import anyio
import httpx2
from anyio.abc import ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from mcp import MCPError
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from tools.credentials import Auth
from tools.models import Source
from tools.proxies import direct_mounts
from tools.results.parts import Spool
from tools.sources.mcp.messages import AnswerTooLarge, error_in, event_for_sdk, for_sdk, split

CONNECT_SECONDS = 10
EXIT_SECONDS = 2
ERROR_BODY_SECONDS = 2
ERROR_BODY_BYTES = 16_000
STDERR_KEPT = 16_000
STDERR_SHOWN = 600

_tls = httpx2.create_ssl_context()  # Slow to make, so made once, with the import.


class HttpStatusError(httpx2.RequestError):
    """An HTTP error status from the server. The SDK passes it on as its own error's cause."""

    def __init__(self, response: httpx2.Response, body: bytes) -> None:
        super().__init__(f"HTTP {response.status_code}", request=response.request)
        self.code = response.status_code
        challenge = response.headers.get("www-authenticate", "")  # It may name a missing scope.
        self.body = body or (challenge.encode() if "error=" in challenge else b"")

    @property
    def rpc_error(self) -> MCPError | None:
        """The JSON-RPC error in the body, if it has one."""
        with suppress(ValueError, RecursionError):
            match json.loads(self.body):
                case {"jsonrpc": _, "error": error}:
                    return MCPError(**error_in(error))
        return None

    @classmethod
    async def read_from(cls, response: httpx2.Response) -> "HttpStatusError":
        """Build the error with the start of the response's body, which often gives the reason."""
        body, holder = b"", _detach_body(response)
        with anyio.move_on_after(ERROR_BODY_SECONDS), suppress(httpx2.RequestError):
            async for chunk in holder.aiter_bytes():
                if len(body := body + chunk) > ERROR_BODY_BYTES:
                    break
        await holder.aclose()
        response.stream = httpx2.ByteStream(body)  # The SDK may go on to read it.
        return cls(response, body)


class OtherOrigin(httpx2.RequestError):
    """Raised instead of following the server's redirect or endpoint to another host."""


class Incoming(ObjectReceiveStream[SessionMessage]):
    """Adapts a function that returns each message's text to the SDK's receive stream.

    The function raises `anyio.EndOfStream` after the last. Text that is no message is skipped.
    """

    def __init__(self, read: Callable[[], Awaitable[str | bytes]]) -> None:
        self._read = read

    async def receive(self) -> SessionMessage:
        while True:
            text = await self._read()
            with suppress(ValidationError):
                return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))

    async def aclose(self) -> None:
        """Do nothing: the transport closes the connection."""


class Outgoing(ObjectSendStream[SessionMessage]):
    """Adapts a function that writes bytes to the SDK's send stream."""

    def __init__(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._write = write

    async def send(self, item: SessionMessage) -> None:
        await self._write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    async def aclose(self) -> None:
        """Do nothing: the transport closes the connection."""


class Transport:
    """Base class for the ways of connecting to an MCP server."""

    mode = "auto"  # How the SDK settles the protocol's revision.
    alive = True
    failure: Exception | None = None  # Why we hung up, if we did.

    def __init__(self, source: Source, auth: Auth) -> None:
        self.source, self.auth = source, auth

    def open(self) -> AbstractAsyncContextManager[Any]:
        raise NotImplementedError

    def fallback(self) -> "Transport | None":
        """Return another transport to try after this one failed to connect, if there is one."""
        return None

    @property
    def stderr_tail(self) -> str:
        """The end of the server's stderr. Empty if the server is not a local process."""
        return ""


class Stdio(Transport):
    """Runs a server as a child process. Of our environment it gets only PATH, HOME and the like."""

    _stderr = b""

    @property
    def stderr_tail(self) -> str:
        """The end of the process's stderr, redacted. For admins only: never log it."""
        return self.auth.redact(self._stderr.decode(errors="replace"))[-STDERR_SHOWN:].strip()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        config = self.source.config
        with self._stderr_pipe() as stderr:
            process = await anyio.open_process(
                [config["command"], *config.get("args", [])],
                cwd=config.get("cwd") or None,
                env=get_default_environment() | dict(self.auth.environment),
                stderr=stderr,
                start_new_session=True,
            )
            stdin, stdout = process.stdin, process.stdout
            assert stdin and stdout
            lines = split(stdout, "\n")
            try:
                yield Incoming(partial(self._read, lines)), Outgoing(partial(_write_line, stdin))
            finally:
                await _stop(process, stdin)

    async def _read(self, lines: AsyncIterator[Spool]) -> bytes:
        try:
            return for_sdk(await anext(lines))
        except AnswerTooLarge as error:
            self.failure = error
        except StopAsyncIteration:
            pass  # The process has ended.
        self.alive = False
        raise anyio.EndOfStream

    @contextmanager
    def _stderr_pipe(self) -> Iterator[TextIO]:
        loop = asyncio.get_running_loop()
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)
        loop.add_reader(ours, self._read_stderr, ours)
        with os.fdopen(theirs, "w") as stderr:
            try:
                yield stderr
            finally:
                loop.remove_reader(ours)
                self._read_stderr(ours)
                os.close(ours)

    def _read_stderr(self, pipe: int) -> None:
        with suppress(BlockingIOError):
            self._stderr = (self._stderr + os.read(pipe, 65_536))[-STDERR_KEPT:]


async def _write_line(stdin: ByteSendStream, message: bytes) -> None:
    await stdin.send(message + b"\n")


async def _stop(process: Process, stdin: ByteSendStream) -> None:
    """Stop a server process: close its stdin, then kill its process group if it doesn't exit."""
    with anyio.CancelScope(shield=True):
        try:
            with anyio.move_on_after(EXIT_SECONDS):
                await stdin.aclose()
                await process.wait()
            if process.returncode is None:
                await terminate_posix_process_tree(process, EXIT_SECONDS)
        finally:  # Also when the event loop ends in the middle of that.
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            with anyio.move_on_after(EXIT_SECONDS):
                await process.aclose()


class Http(Transport):
    """Connects over Streamable HTTP. The SDK follows a redirect only within the origin."""

    _last_status = 0

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        client = _client(
            request=[self._prepare], response=[self._note_status, _check_status, _clean_body]
        )
        transport = streamable_http_client(
            self.source.url,
            http_client=client,
            max_sse_event_size=None,  # `_clean_body` has the limit.
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams

    def fallback(self) -> Transport | None:
        """Return the older HTTP+SSE transport if the handshake got 400, 404 or 405, as MCP asks."""
        return Sse(self.source, self.auth) if self._last_status in (400, 404, 405) else None

    async def _prepare(self, request: httpx2.Request) -> None:
        request.headers.update(self.auth.headers)  # Each time, since a token may be renewed.
        if request.method == "DELETE":  # The goodbye, which no call's timeout covers.
            request.extensions["timeout"] = httpx2.Timeout(2).as_dict()

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._last_status = response.status_code


class Sse(Transport):
    """Connects over the older HTTP+SSE: one long GET brings answers, and requests are POSTed."""

    mode = "legacy"

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async with (
            _client(request=[self._prepare], response=[_clean_body]) as client,
            client.sse(self.source.url, follow_redirects=True, max_event_size=None) as source,
        ):
            if source.response.is_error:
                raise await HttpStatusError.read_from(source.response)
            events = aiter(source)
            endpoint = source.response.url.join(await self._next(events, "endpoint"))
            read = partial(self._next, events, "message")
            yield Incoming(read), Outgoing(partial(_post, client, endpoint))

    async def _prepare(self, request: httpx2.Request) -> None:
        here, there = httpx2.URL(self.source.url), request.url
        if (here.scheme, here.netloc) != (there.scheme, there.netloc):
            raise OtherOrigin("another origin")
        request.headers.update(self.auth.headers)

    async def _next(self, events: AsyncIterator[httpx2.ServerSentEvent], kind: str) -> str:
        try:
            async for event in events:
                if event.event == kind and event.data:
                    return event.data
        except httpx2.RequestError as error:
            self.failure = error if isinstance(error, AnswerTooLarge) else None
        self.alive = False
        raise anyio.EndOfStream


async def _post(client: httpx2.AsyncClient, endpoint: httpx2.URL, message: bytes) -> None:
    headers = {"Content-Type": "application/json"}
    async with client.stream("POST", endpoint, content=message, headers=headers) as response:
        if not response.is_success:
            raise await HttpStatusError.read_from(response)
        await response.aread()  # So that the connection can be reused.


def _client(**hooks: list[Any]) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=_tls,
        mounts=direct_mounts(),
        headers={"Accept-Encoding": "identity"},  # A small chunk could unpack past the limit.
        timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
        # Many servers hang up after five idle seconds, which a write must not run into.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=3),
        max_redirects=3,
        event_hooks=hooks,
    )


async def _check_status(response: httpx2.Response) -> None:
    """Response hook that raises for an HTTP error status, unless the SDK needs to read it."""
    request, code = response.request, response.status_code
    if request.method != "POST" or not response.is_error:
        return
    error = await HttpStatusError.read_from(response)
    # Older servers refuse the probe for the newer revision in many ways; the SDK then falls back.
    probing = request.headers.get("mcp-method") == "server/discover"
    # The newer revision sends some errors that the SDK acts on with 400 and 404.
    is_protocol_error = code in (400, 404) and "mcp-method" in request.headers and error.rpc_error
    if code == 401 or not (probing or is_protocol_error):
        raise error


async def _clean_body(response: httpx2.Response) -> None:
    """Response hook that rewrites each JSON-RPC message in the body to a form the SDK accepts."""
    if response.is_success:
        is_events = "text/event-stream" in response.headers.get("content-type", "").lower()
        response.stream = _CleanedBody(_detach_body(response), is_events=is_events)
        if not is_events:  # Some servers send JSON as text/plain, or with no type.
            response.headers["content-type"] = "application/json"


def _detach_body(response: httpx2.Response) -> httpx2.Response:
    """Move a response's body to a new response, so that the first can be given a changed one."""
    holder = httpx2.Response(200, headers=response.headers, stream=response.stream)
    response.headers.pop("content-encoding", None)  # The holder decodes it.
    return holder


class _CleanedBody(httpx2.AsyncByteStream):
    def __init__(self, original: httpx2.Response, *, is_events: bool) -> None:
        self._original, self._is_events = original, is_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        separator, rewrite = ("\n\n", event_for_sdk) if self._is_events else (None, for_sdk)
        async for piece in split(self._original.aiter_bytes(), separator):
            yield rewrite(piece)

    async def aclose(self) -> None:
        await self._original.aclose()
