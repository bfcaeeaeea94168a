"""The HTTP client for tools and for downloading documents. It keeps no cookies."""

import asyncio
import os
from collections.abc import Mapping
from functools import partial

import aiohttp
from django.conf import settings
from yarl import URL

from tools import tracing
from tools.credentials import Auth, auth_for, origin
from tools.credentials.addresses import document_keys
from tools.credentials.recognition import with_keys
from tools.errors import SourceError, Unanswered
from tools.models import Source, Tool, User
from tools.proxies import proxy_for
from tools.results.parts import IN_MEMORY_BYTES, Spool, in_thread
from tools.sources import Output
from tools.sources.http.answers import NO_ANSWER, as_output, shown
from tools.sources.http.references import UnreadableReference
from tools.sources.http.request import Request, refuse_credential_keys

CONNECT_SECONDS = 10
GATEWAY_PAGE_CHARACTERS = 500
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
)

_sessions: dict[tuple[asyncio.AbstractEventLoop, bool], aiohttp.ClientSession] = {}
_closers: set[asyncio.Task[None]] = set()


async def send(request: Request, *, tool: Tool, user: User) -> Output:
    """Send a tool's HTTP request and return the result. A read is retried once after a 401."""
    auth = await auth_for(tool.source, user)
    response, body = await _exchange(request, tool, auth)
    if response.status == 401:
        if not auth.forget() and auth.connect_url:
            raise auth.refusal()
        if auth.discard_token and tool.read_only:
            auth = await auth_for(tool.source, user)
            response, body = await _exchange(request, tool, auth)
    read = partial(as_output, response, body, tool=tool, auth=auth)
    output = read() if body.size <= IN_MEMORY_BYTES else await in_thread(read, user_id=user.pk)
    if response.status in NO_ANSWER and not tool.read_only:
        page = output.text if isinstance(output.text, str) else f"HTTP {response.status}."
        raise Unanswered(page[:GATEWAY_PAGE_CHARACTERS])
    return output


async def _exchange(
    request: Request, tool: Tool, auth: Auth
) -> tuple[aiohttp.ClientResponse, Spool]:
    request.headers.update(auth.headers)
    tracing.add_headers(request.headers)
    refuse_credential_keys(request.url, auth.query)
    try:
        async with _session(reuse=tool.read_only).request(
            request.method,
            URL(with_keys(str(request.url), auth.query), encoded=True),
            headers=request.headers,
            data=request.body,
            proxy=proxy_for(tool.source.url),
            allow_redirects=False,
            skip_auto_headers=["Content-Type"],
        ) as response:
            return response, await _read(response, limit=settings.TOOLCRIB_MAX_RESPONSE_BYTES)
    except _NEVER_SENT as error:
        raise SourceError(f"Not run: {tool.source.name} {_unreachable(error)}") from None
    except aiohttp.ClientError as error:
        cause = type(error).__name__
        raise Unanswered(
            f"{tool.source.name} broke off before it had answered ({cause})."
        ) from None


async def download(url: str, *, source: Source | None) -> bytes:
    """Download a document. The source's credential is sent only to the source's own host."""
    headers: Mapping[str, str] = {}
    seconds = settings.TOOLCRIB_LISTING_SECONDS
    try:
        keys = document_keys(source, url) if source else {}
        if source and origin(source.url) == origin(url):
            auth = await auth_for(source, None)
            headers, keys = auth.headers, {**auth.query, **keys}
        get = _session(reuse=False).get(
            with_keys(url, keys), headers=headers, proxy=proxy_for(url), allow_redirects=not headers
        )
        async with asyncio.timeout(seconds), get as response:
            if response.status != 200:
                failure = UnreadableReference if response.status in (404, 410) else SourceError
                raise failure(f"{shown(url)} answered HTTP {response.status}.")
            return (await _read(response, limit=settings.TOOLCRIB_MAX_DOCUMENT_BYTES)).read()
    except (aiohttp.ClientError, ValueError) as error:
        raise SourceError(f"{shown(url)} {_unreachable(error)}") from None
    except TimeoutError:
        raise SourceError(f"{shown(url)} did not answer within {seconds:g} s.") from None


async def _without_retry(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Middleware that stops aiohttp from sending a PUT or DELETE again after a hang-up.

    It retries only on these two errors, so they are raised as a plain connection error.
    """
    try:
        return await handler(request)
    except _NEVER_SENT:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise aiohttp.ClientConnectionError from None


def _session(*, reuse: bool) -> aiohttp.ClientSession:
    """Return this event loop's HTTP session. Without `reuse`, each request connects anew.

    Writes don't reuse connections: a stale one would leave it unknown whether they arrived.
    """
    key = (asyncio.get_running_loop(), reuse)
    if key not in _sessions:
        _sessions[key] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=not reuse),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Toolcrib", "Accept": "application/json, */*;q=0.8"},
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            middlewares=() if reuse else (_without_retry,),
        )
        closer = asyncio.create_task(_close_with_loop(key))
        _closers.add(closer)
        closer.add_done_callback(_closers.discard)
    return _sessions[key]


async def _close_with_loop(key: tuple[asyncio.AbstractEventLoop, bool]) -> None:
    try:
        await asyncio.Future()  # Cancelled when the loop ends.
    finally:
        await _sessions.pop(key).close()


async def _read(response: aiohttp.ClientResponse, *, limit: int) -> Spool:
    """Read the response body into a spool, stopping soon after it passes `limit` bytes."""
    body = Spool()
    while body.size <= limit and (chunk := await response.content.readany()):
        body.write(chunk)
    return body


def _unreachable(error: Exception) -> str:
    """Describe why a connection failed, without aiohttp's message, which may quote secrets."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered HTTP {error.status}"
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        cause = "the proxy took no connection"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = "its host name was not found"
    elif isinstance(error, aiohttp.ClientSSLError):
        cause = "its TLS certificate or handshake was refused"
    elif isinstance(error, TimeoutError):
        cause = f"no connection within {CONNECT_SECONDS} s"
    elif isinstance(error, OSError) and error.errno:
        cause = os.strerror(error.errno).lower()
    else:
        cause = type(error).__name__
    return f"could not be reached: {cause}."
