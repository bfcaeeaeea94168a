"""Listing an MCP server's tools and calling them. A call is retried only if it can't have run."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from django.conf import settings
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import INVALID_REQUEST, PARSE_ERROR
from prometheus_client import Counter

from tools.credentials import Auth, auth_for
from tools.errors import NotConnected, SourceError, Unanswered
from tools.models import Source, User
from tools.results.parts import IN_MEMORY_BYTES, in_thread
from tools.sources import Invocation, Listing, Output, listing_from_mcp
from tools.sources.mcp.failures import (
    explain,
    links_in,
    never_arrived,
    quote,
    reason_in,
    refusal_for,
    root_cause,
)
from tools.sources.mcp.messages import claim, result_in
from tools.sources.mcp.results import as_output
from tools.sources.mcp.sessions import NotStarted, Session, session_for
from tools.sources.mcp.transports import HttpStatusError
from tools.text import compact

T = TypeVar("T")
MAX_LISTED = 20_000
PING_SECONDS = 2
UNFINISHED = "The tool stopped unfinished to ask for input, which can't be given in a call."
ASKED_MIDWAY = "The server asked the user to open a link, which they had no chance to do yet."
GOES_ROUND = "The server's pages of tools went round in a circle, so some tools may be missing."

logger = logging.getLogger(__name__)
reconnects = Counter(
    "toolcrib_mcp_reconnects", "Calls sent again after a 401 or a lost session.", ["source"]
)


class _Reconnect(Exception):
    """Raised when a refused request should be retried with a new session or token."""

    def __init__(self, otherwise: SourceError) -> None:
        self.otherwise = otherwise


class _NeedsInput(Exception):
    """Raised when the server asks the user for input instead of returning a result."""

    def __init__(self, requests: list[Any]) -> None:
        self.requests = requests


async def run(invocation: Invocation, *, deadline: float) -> Output:
    return await _with_one_reconnect(
        invocation.tool.source, invocation.user, lambda auth: _call(invocation, auth, deadline)
    )


async def list_tools(source: Source) -> Listing:
    if not source.url and not source.config.get("command"):
        raise SourceError("An MCP source needs a URL or a command.")
    entries, notes = await _with_one_reconnect(source, None, lambda auth: _list(source, auth))
    return (await asyncio.to_thread(listing_from_mcp, entries))._replace(notes=notes)


async def _with_one_reconnect(
    source: Source, user: User | None, attempt: Callable[[Auth], Awaitable[T]]
) -> T:
    """Run `attempt` with the user's credentials, and once more if it raises `_Reconnect`."""
    try:
        return await attempt(await auth_for(source, user))
    except _Reconnect:
        reconnects.labels(source.name).inc()
        logger.info("Reconnecting to %s", source.name)
    try:
        return await attempt(await auth_for(source, user))
    except _Reconnect as again:
        raise again.otherwise from None


async def _call(invocation: Invocation, auth: Auth, deadline: float) -> Output:
    tool = invocation.tool
    session = session_for(tool.source, invocation.user, auth, _intercept_call)
    patience = deadline - time.monotonic()

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        nonlocal deadline
        deadline = time.monotonic() + patience
        invocation.progress.report(progress, total, auth.redact(message or ""))

    def on_link(request: dict[str, Any]) -> None:
        asked = refusal_for([request], opening=ASKED_MIDWAY, auth=auth)
        if isinstance(asked, NotConnected):
            invocation.on_link(asked)

    with session.in_use():
        session.on_link.add(on_link)
        try:
            client = await _wait_for_client(session, deadline)
            result = await client.call_tool(
                tool.name_at_source, invocation.arguments, progress_callback=on_progress
            )
        except asyncio.CancelledError:
            # A timeout, unlike a user's cancel, suggests a server that is stuck.
            session.suspect |= time.monotonic() >= deadline
            raise
        except Exception as error:
            return await _handle_failure(error, invocation, session, auth)
        finally:
            session.on_link.remove(on_link)
    answer = claim(result.structured_content)

    def read() -> Output:
        return as_output(result_in(answer, exact=True), auth)

    is_short = answer.size <= IN_MEMORY_BYTES
    return read() if is_short else await in_thread(read, user_id=invocation.user.pk)


async def _wait_for_client(session: Session, deadline: float) -> Client:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await session.client()
    except TimeoutError as error:  # It goes on starting, for the next call.
        raise NotStarted from error


async def _handle_failure(
    error: Exception, invocation: Invocation, session: Session, auth: Auth
) -> Output:
    """Convert a failed MCP call's exception to an error result, or raise a clearer exception.

    The exception raised says whether the call may have run.
    """
    cause = root_cause((error.__cause__ or error) if isinstance(error, Unanswered) else error)
    if isinstance(error, _NeedsInput):
        raise refusal_for(error.requests, opening=UNFINISHED, auth=auth) from None
    if (links := links_in(cause)) and not isinstance(error, Unanswered):
        opening = cause.message if isinstance(cause, MCPError) else "Not run."
        raise refusal_for(links, opening=opening, auth=auth) from None
    # The SDK also uses these two codes for an answer that it could not read.
    if type(error) is MCPError and error.code not in (PARSE_ERROR, INVALID_REQUEST):
        return Output(auth.redact(reason_in(error)), is_error=True)
    why = explain(session.transport.failure or cause, invocation.tool.source, auth)
    if not never_arrived(error):
        raise Unanswered(why) from None
    status = cause.code if isinstance(cause, HttpStatusError) else None
    had_session = not isinstance(error, NotStarted)
    session.suspect |= had_session and status in (400, 401, 404)
    if refusal := _credential_refusal(cause, auth):
        raise _Reconnect(refusal) if auth.forget() or had_session else refusal
    if had_session and (status == 404 or (status == 400 and await _session_is_lost(session))):
        raise _Reconnect(SourceError(f"Not run. {why}"))
    advice = " It may have restarted; the next call connects anew." if session.suspect else ""
    raise SourceError(f"Not run. {why}{advice}") from None


def _credential_refusal(cause: BaseException, auth: Auth) -> SourceError | None:
    """Return the error to raise for a 401, with the server's reason. None for any other cause."""
    if not isinstance(cause, HttpStatusError) or cause.code != 401:
        return None
    refusal = auth.refusal()
    refusal.args = (f"{refusal}{quote(cause, auth)}",)
    return refusal


async def _session_is_lost(session: Session) -> bool:
    """Ping the server to learn whether it has lost our session. Many say 400, not 404, to that."""
    try:
        async with asyncio.timeout(PING_SECONDS):
            await (await session.client()).session.send_ping()
    except Exception as error:
        return isinstance(cause := root_cause(error), HttpStatusError) and cause.code in (400, 404)
    return False


async def _intercept_call(message: Any, call_next: Any) -> Any:
    """SDK middleware that bypasses validation of tool results, and refuses requests for input.

    A finished call's structured content is its receipt, the key to the buffered result (see
    `claim`). A call that only needs another round trip is left for the SDK to continue.
    """
    try:
        receipt = await call_next(message)
    except ConnectionClosedError as error:
        if "requestState" in (message.params or {}):  # An earlier round of this call did arrive.
            raise Unanswered from error
        raise
    if "receipt" not in receipt:  # The message was a notification.
        return receipt
    if message.method == "tools/call" and receipt["resultType"] in (None, "complete"):
        return {"resultType": "complete", "content": [], "structuredContent": receipt}
    match result := result_in(claim(receipt)):
        case {"resultType": "input_required", "inputRequests": dict(requests)} if requests:
            raise _NeedsInput([r.get("params") for r in requests.values() if isinstance(r, dict)])
        case {"protocolVersion": version} if message.method == "initialize":
            # We use nothing else in it, so no flaw there should refuse the server.
            about = {"name": "server", "version": ""}
            return {"protocolVersion": version, "capabilities": {}, "serverInfo": about}
    return result


async def _list(source: Source, auth: Auth) -> tuple[list[Any], tuple[str, ...]]:
    """Fetch the server's raw tool entries and any notes for the admin, in a session of its own."""
    pages: list[dict[str, Any]] = []

    async def collect(message: Any, call_next: Any) -> Any:
        """SDK middleware that saves each page's tools unvalidated, so a bad one spoils no other."""
        result = await _intercept_call(message, call_next)
        match message.method, result:
            case "tools/list", {"tools": list() | None}:
                pages.append(result)
                return {"tools": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return result

    async def page_after(cursor: str | None) -> dict[str, Any]:
        await (await session.client()).list_tools(cursor=cursor, cache_mode="refresh")
        return pages.pop()

    session = Session(source, auth, collect)
    try:
        with session.in_use():
            async with asyncio.timeout(settings.TOOLCRIB_MCP_START_SECONDS):
                entries, notes = await _all_pages(page_after)
    except SourceError:
        raise
    except Exception as error:
        await session.close()  # So that its stderr is complete.
        if links := links_in(root_cause(error)):
            raise refusal_for(links, opening="It listed no tools.", auth=auth) from None
        if refusal := _credential_refusal(root_cause(error), auth):
            raise _Reconnect(refusal) if auth.forget() else refusal from None
        wrote = session.transport.stderr_tail
        why = explain(session.transport.failure or error, source, auth)
        raise SourceError(f"{why} It wrote: {wrote}" if wrote else why) from None
    finally:
        await session.close()
    return [auth.redact_within(entry) for entry in entries], notes


async def _all_pages(
    page_after: Callable[[str | None], Awaitable[dict[str, Any]]],
) -> tuple[list[Any], tuple[str, ...]]:
    """Follow the cursors until they end or repeat. Return the distinct entries, and any note.

    MCP says that "" is a cursor, but many servers end their list with it, and some then refuse it.
    """
    entries: dict[str, Any] = {}
    cursor, used = None, set[str | None]()
    while len(entries) <= MAX_LISTED:
        used.add(cursor)
        try:
            page = await page_after(cursor)
        except MCPError as error:
            if cursor != "" or type(error) is not MCPError:
                raise
            page = {"tools": []}
        before = len(entries)
        entries |= {compact(entry): entry for entry in page["tools"] or ()}
        cursor = None if page.get("nextCursor") is None else str(page["nextCursor"])
        if cursor is None or (cursor in used and len(entries) == before):
            return list(entries.values()), (GOES_ROUND,) if cursor else ()
    raise SourceError(f"The MCP server lists more than {MAX_LISTED:,} tools.")
