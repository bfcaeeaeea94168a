"""The two ways to reach a server, each with what the SDK does not report about it."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from django.conf import settings
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from tools.credentials import Auth
from tools.credentials.recognition import with_keys
from tools.models import Source
from tools.proxies import direct_mounts

CONNECT_SECONDS = 10
STDERR_KEPT = 16_000
STDERR_SHOWN = 600

_tls = httpx2.create_ssl_context()  # Slow to make, so made once, with the import.


class Status(httpx2.RequestError):
    """An HTTP refusal. The SDK would hide its code, but hands this on as its own error's cause."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code}", request=response.request)
        self.code = response.status_code


class AnswerTooLarge(httpx2.RequestError):
    """The answer passed the limit, and was not read further."""


class Stdio:
    """A command on the host. Of our environment it gets only PATH, HOME and the like."""

    def __init__(self, source: Source, auth: Auth) -> None:
        self.auth, self._config = auth, source.config
        self._stderr = b""
        self._output: Any = None
        self._process: Any = None

    @property
    def alive(self) -> bool:
        return self._output is None or self._output.statistics().open_send_streams > 0

    @property
    def last_words(self) -> str:
        """The end of stderr. It may hold anything, so it is never logged or shown to a model."""
        return self.auth.redact(self._stderr.decode(errors="replace"))[-STDERR_SHOWN:].strip()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        command = StdioServerParameters(
            command=self._config["command"],
            args=self._config.get("args", []),
            cwd=self._config.get("cwd") or None,
            env=dict(self.auth.environment),
        )
        async with AsyncExitStack() as stack:
            connection: Any = stdio_client(command, errlog=stack.enter_context(self._stderr_pipe()))
            stack.push_async_callback(self._make_sure_it_ended)
            self._output, sink = await stack.enter_async_context(connection)
            self._process = connection.gen.ag_frame.f_locals["process"]  # The SDK offers no handle.
            yield self._output, sink

    async def _make_sure_it_ended(self) -> None:
        """The SDK's patient shutdown is cut short if the event loop ends in the middle of it."""
        if self._process and self._process.returncode is None:
            with anyio.move_on_after(1, shield=True), suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
                await self._process.aclose()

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


class Http:
    alive = True
    last_words = ""

    def __init__(self, source: Source, auth: Auth) -> None:
        self.auth, self._url = auth, with_keys(source.url, auth.query)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        client = httpx2.AsyncClient(
            verify=_tls,
            mounts=direct_mounts(),
            headers={"Accept-Encoding": "identity"},  # So that the size limit means what it says.
            timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
            # Many servers hang up after five idle seconds, which a write must not run into.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=3),
            # The SDK follows a redirect within the origin. A credential follows none.
            max_redirects=0 if self.auth.headers else 3,
            event_hooks={"request": [self._prepare], "response": [_inspect]},
        )
        transport = streamable_http_client(
            self._url,
            http_client=client,
            max_sse_event_size=2 * settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES,
            keep_open_on_network_error=True,
        )
        async with client, transport as streams:
            yield streams

    async def _prepare(self, request: httpx2.Request) -> None:
        request.headers.update(self.auth.headers)  # Each time, since a token may be renewed.
        if request.method == "DELETE":  # The goodbye, which no call's timeout covers.
            request.extensions["timeout"] = httpx2.Timeout(2).as_dict()


async def _inspect(response: httpx2.Response) -> None:
    request, code = response.request, response.status_code
    if request.method != "POST":
        return
    # Older servers refuse the probe for the newer revision in many ways; the SDK then falls back.
    probing = request.headers.get("mcp-method") == "server/discover"
    # The newer revision sends its own errors, which say more, with 400 and 404.
    is_json = "json" in response.headers.get("content-type", "")
    explained = code in (400, 404) and is_json and "mcp-method" in request.headers
    if code == 401 or (code >= 400 and not probing and not explained):
        raise Status(response)
    response.stream = _Limited(response.stream)


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        left = settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES
        async for chunk in self._stream:
            if (left := left - len(chunk)) < 0:
                raise AnswerTooLarge("too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
