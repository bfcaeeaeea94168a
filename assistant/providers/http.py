"""The HTTP connections to providers, and reading a refusal."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from yarl import URL

from assistant.providers.errors import Failure, failure_from
from assistant.providers.formats import WIRES
from assistant.providers.formats.wire import MAX_ERROR_BYTES, error_body, loads
from assistant.providers.model import ChatModel
from tools.proxies import proxy_for

MAX_JSON_BYTES = 20_000_000
JSON_SECONDS = 15

_sessions: WeakKeyDictionary[asyncio.AbstractEventLoop, aiohttp.ClientSession] = WeakKeyDictionary()


class Silence:
    """A timeout for a provider that sends nothing for `seconds`, or up to a twentieth longer.

    aiohttp's own sets a new timer for each chunk, which is a tenth of what a token costs.
    """

    def __init__(self, seconds: float | None) -> None:
        self.timeout = asyncio.timeout(seconds)
        self._seconds, self._holds_until = seconds, 0.0

    def restart(self) -> None:
        if self._seconds and (now := time.monotonic()) > self._holds_until:
            slack = self._seconds / 20
            self._holds_until = now + slack
            self.timeout.reschedule(asyncio.get_running_loop().time() + self._seconds + slack)


def send(
    model: ChatModel, path: str, *, timeout: aiohttp.ClientTimeout, body: bytes | None = None
) -> Any:
    """Start a request to the model's address, with its key. Use the result in `async with`."""
    url, proxy = route(model.base_url, path)
    return _session().request(
        "GET" if body is None else "POST",
        url,
        data=body,
        headers={**WIRES[model.wire].HEADERS, **model.headers},
        proxy=proxy,
        allow_redirects=False,  # The key would go along.
        timeout=timeout,
    )


async def get_json(model: ChatModel, path: str) -> Any:
    """The JSON at a path under the model's address, or None if it isn't JSON. Raises Failure."""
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
    body = await _read_up_to(response, MAX_ERROR_BYTES)
    failure = failure_from(error_body(body) or f"HTTP {response.status}", status=response.status)
    failure.retry_after = _retry_after(response.headers)
    if advice := response.headers.get("x-should-retry"):
        failure.is_transient = advice == "true"
    return failure


async def close() -> None:
    if session := _sessions.pop(asyncio.get_running_loop(), None):
        await session.close()


@lru_cache(maxsize=256)
def route(base_url: str, path: str) -> tuple[URL, str | None]:
    """The address, and the proxy for it if the environment names one."""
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
