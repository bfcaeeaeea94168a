"""Sends HTTP requests to providers over pooled connections, and reads their error responses."""

import asyncio
import time
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from assistant.providers.errors import Failure, failure_from
from assistant.providers.formats import WIRES
from assistant.providers.formats.wire import MAX_ERROR_BYTES, error_body, loads
from assistant.providers.model import ChatModel
from tools.proxies import proxy_for

T = TypeVar("T")

MAX_JSON_BYTES = 20_000_000
JSON_SECONDS = 15

_sessions: WeakKeyDictionary[asyncio.AbstractEventLoop, aiohttp.ClientSession] = WeakKeyDictionary()


def send(
    model: ChatModel,
    path: str,
    *,
    timeout: aiohttp.ClientTimeout,
    body: bytes | None = None,
    betas: Sequence[str] = (),
) -> Any:
    """Start a request to the model's address, with its key. Use the result in `async with`."""
    url, proxy = route(model.base_url, path)
    headers = CIMultiDict(WIRES[model.wire].HEADERS)
    headers.update(model.headers)
    if betas:
        headers["anthropic-beta"] = ",".join([*headers.getall("anthropic-beta", ()), *betas])
    return _session().request(
        "GET" if body is None else "POST",
        url,
        data=body,
        headers=headers,
        proxy=proxy,
        allow_redirects=False,  # The key would go along.
        timeout=timeout,
    )


async def get_json(model: ChatModel, path: str) -> Any:
    """GET a path under the model's address. Return its JSON, or None if invalid. Raises Failure."""
    try:
        async with send(model, path, timeout=aiohttp.ClientTimeout(JSON_SECONDS)) as response:
            if response.status != 200:
                raise await refusal(response)
            return loads(await _read_up_to(response, MAX_JSON_BYTES))
    except (aiohttp.ClientError, TimeoutError) as error:
        raise connection_failure(error) from None


def connection_failure(error: Exception) -> Failure:
    failure = Failure(f"the connection failed: {type(error).__name__}")  # Its text has the URL.
    if isinstance(error, aiohttp.ServerDisconnectedError):
        failure.retry_after = 0  # Usually a kept connection that the server has since closed.
    return failure


async def refusal(response: aiohttp.ClientResponse) -> Failure:
    """Convert a provider's HTTP error response to a Failure, with any advice on retrying."""
    body = await _read_up_to(response, MAX_ERROR_BYTES)
    failure = failure_from(error_body(body) or f"HTTP {response.status}", status=response.status)
    failure.retry_after = _retry_after(response.headers)
    if advice := response.headers.get("x-should-retry"):
        failure.is_transient = advice == "true"
    return failure


async def close() -> None:
    """Close this event loop's connections to providers."""
    if session := _sessions.pop(asyncio.get_running_loop(), None):
        await session.close()


def run_sync(work: Awaitable[T]) -> T:
    """Run a coroutine in a new event loop, then close that loop's connections to providers."""

    async def run() -> T:
        try:
            return await work
        finally:
            await close()

    return asyncio.run(run())


def route(base_url: str, path: str) -> tuple[URL, str | None]:
    """Join a base URL and a path. Return that URL and the proxy to use for it, if any."""
    base, tail = URL(base_url), URL(path)
    url = base.with_path(base.path.rstrip("/") + tail.path, keep_query=True)
    return url.update_query(tail.query), proxy_for(str(url))


async def _read_up_to(response: aiohttp.ClientResponse, size: int) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        _sessions[loop] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=50),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Content-Type": "application/json", "User-Agent": "toolcrib"},
        )
    return _sessions[loop]
