"""One round with a model: send the prompt, read the stream, and try again where that is safe."""

import asyncio
import logging
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from weakref import WeakKeyDictionary

import aiohttp
from django.conf import settings
from prometheus_client import Counter

from assistant.providers.context import estimate_usage, files_in
from assistant.providers.endpoints import Endpoint, endpoint_of, route
from assistant.providers.errors import Failure, failure_from
from assistant.providers.formats import anthropic, chat, responses
from assistant.providers.formats.wire import (
    MAX_ERROR_BYTES,
    UNREADABLE,
    Reader,
    Wire,
    dumps,
    error_body,
)
from assistant.providers.prompt import Prompt
from assistant.providers.reply import ProviderError, Reply, Usage
from assistant.providers.retries import Attempt

logger = logging.getLogger(__name__)

WIRES: dict[str, Wire] = {
    "anthropic": anthropic,
    "openai-chat": chat,
    "openai-responses": responses,
    "local": chat,
}
MAX_STREAM_BYTES = 500_000_000  # Framing is often a hundred times the text.
MAX_MESSAGES_ON_LOOP = 200  # A few milliseconds to encode, while every other stream waits.
RETRIES = Counter("toolcrib_provider_retries", "Requests sent to a model again.", ["cause"])

_sessions: WeakKeyDictionary[asyncio.AbstractEventLoop, aiohttp.ClientSession] = WeakKeyDictionary()
_accepted_extras: dict[tuple[str, str], tuple[str, ...]] = {}  # By base URL and model.


async def stream_reply(prompt: Prompt, reply: Reply) -> None:
    """Fill `reply` as chunks come. On ProviderError it keeps what was said, and stays FAILED."""
    endpoint = endpoint_of(prompt.model)
    wire = WIRES[prompt.model.partition(":")[0]]
    served = (endpoint.base_url, prompt.model)
    attempt = Attempt(prompt, _accepted_extras.get(served, wire.EXTRAS))
    retries = 0
    while failure := await _try(endpoint, wire, attempt, reply):
        if not reply.has_begun and reply.usage.is_estimate:
            reply.usage = Usage()  # Providers don't bill a request that they failed to start.
        cause, wait = "" if reply.has_begun else attempt.amend(failure), 0.0
        may_retry = failure.is_transient and retries < settings.TOOLCRIB_PROVIDER_RETRIES
        if not cause and may_retry and not reply.has_begun:
            cause, wait = "passing", _wait(failure, retries)
            retries += 1
        # The provider's own words may quote the user's, so they stay out of the log.
        logger.warning("%s failed with %s; retry: %s", prompt.model, failure.status, cause or "no")
        if not cause:
            raise ProviderError(failure.explained(secrets=endpoint.secrets))
        RETRIES.labels(cause).inc()
        await asyncio.sleep(wait)
    _accepted_extras[served] = attempt.extras


async def close() -> None:
    if session := _sessions.pop(asyncio.get_running_loop(), None):
        await session.close()


async def _encoded(wire: Wire, attempt: Attempt) -> tuple[bytes, int]:
    prompt = attempt.prompt

    def encode() -> tuple[bytes, int]:
        body, checksum = wire.request(prompt, attempt.extras)
        return dumps({"model": prompt.model.partition(":")[2], "stream": True} | body), checksum

    is_long = len(prompt.messages) > MAX_MESSAGES_ON_LOOP
    if is_long or any(file.data for file in files_in(prompt.messages)):
        return await asyncio.to_thread(encode)
    return encode()


async def _try(endpoint: Endpoint, wire: Wire, attempt: Attempt, reply: Reply) -> Failure | None:
    model = attempt.prompt.model
    body, checksum = await _encoded(wire, attempt)
    reply.native = {"model": model, "binding": checksum, "ids": []}
    url, proxy = route(endpoint.base_url, wire.PATH)
    stall, total = settings.TOOLCRIB_STALL_SECONDS, settings.TOOLCRIB_MAX_REPLY_SECONDS
    try:
        async with _session().post(
            url,
            data=body,
            headers=endpoint.headers,
            proxy=proxy,
            allow_redirects=False,  # The key would go along.
            timeout=aiohttp.ClientTimeout(
                total=total,
                sock_connect=10,
                # A CPU is silent for minutes while it reads a long prompt.
                sock_read=None if model.startswith("local:") else stall,
            ),
        ) as response:
            if response.status != 200:
                return await _refusal(response)
            attempt.report_to(reply)
            try:
                await _read(response, wire.reader(reply))
            finally:
                estimate_usage(attempt.prompt, reply)
    except Failure as failure:
        return failure
    except aiohttp.SocketTimeoutError:
        raise ProviderError(f"The model sent nothing for {stall:g} seconds. Try again.") from None
    except aiohttp.ClientError as error:
        return Failure(f"the connection failed: {type(error).__name__}")  # Its text has the URL.
    except TimeoutError:
        raise ProviderError(f"The reply took more than {total:g} seconds. Try again.") from None
    return None


async def _read(response: aiohttp.ClientResponse, reader: Reader) -> None:
    content = response.content
    try:
        while not reader.is_done and (chunk := await content.readany()):
            reader.feed(chunk)
            if content.total_bytes > MAX_STREAM_BYTES:
                raise ProviderError("The provider's stream would not end. Try again.")
        if not content.is_eof():
            # The connection can be used again only once the response has ended.
            with suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(content.wait_eof(), 0.05)
        reader.close()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        logger.exception("An event had a shape that its wire doesn't have.")
        raise Failure(UNREADABLE) from error


async def _refusal(response: aiohttp.ClientResponse) -> Failure:
    try:
        body = await response.content.readexactly(MAX_ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        body = shorter.partial
    failure = failure_from(error_body(body) or f"HTTP {response.status}", status=response.status)
    failure.retry_after = _retry_after(response.headers)
    if advice := response.headers.get("x-should-retry"):
        failure.is_transient = advice == "true"
    return failure


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def _wait(failure: Failure, retries: int) -> float:
    asked = failure.retry_after
    seconds = asked if asked is not None and asked >= 0 else 2**retries * random.uniform(0.25, 0.5)
    return float(min(seconds, settings.TOOLCRIB_MAX_RETRY_SECONDS))


def _session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        _sessions[loop] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=50),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Content-Type": "application/json", "User-Agent": "toolcrib"},
        )
    return _sessions[loop]
