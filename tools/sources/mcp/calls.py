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
from tools.errors import SourceError, Unanswered
from tools.models import Source, User
from tools.sources import Invocation, Listing, Output, listing_from_mcp
from tools.sources.mcp.failures import explain, never_arrived, root_cause
from tools.sources.mcp.results import as_output
from tools.sources.mcp.sessions import NotStarted, Session, session_for
from tools.sources.mcp.transports import HttpStatusError

T = TypeVar("T")
MAX_LISTED = 20_000
PING_SECONDS = 2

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


async def run(invocation: Invocation, *, deadline: float) -> Output:
    return await _with_one_reconnect(
        invocation.tool.source, invocation.user, lambda auth: _call(invocation, auth, deadline)
    )


async def list_tools(source: Source) -> Listing:
    if not source.url and not source.config.get("command"):
        raise SourceError("An MCP source needs a URL or a command.")
    entries = await _with_one_reconnect(source, None, lambda auth: _list(source, auth))
    return await asyncio.to_thread(listing_from_mcp, entries)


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
    session = session_for(tool.source, invocation.user, auth, _refuse_input_requests)
    patience = deadline - time.monotonic()

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        nonlocal deadline
        deadline = time.monotonic() + patience
        invocation.progress.report(progress, total, auth.redact(message or ""))

    with session.in_use():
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
    return as_output(result, auth)


async def _wait_for_client(session: Session, deadline: float) -> Client:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await session.client()
    except TimeoutError as error:  # It goes on starting, for the next call.
        raise NotStarted from error


async def _handle_failure(
    error: Exception, invocation: Invocation, session: Session, auth: Auth
) -> Output:
    """Turn a call's exception into an error result, or raise one that says whether it ran."""
    if isinstance(error, _NeedsInput):
        return Output(auth.redact(str(error)), is_error=True)
    # The SDK also uses these two codes for an answer that it could not read.
    if type(error) is MCPError and error.code not in (PARSE_ERROR, INVALID_REQUEST):
        return Output(auth.redact(error.message), is_error=True)
    cause = (
        root_cause(error.__cause__ or error) if isinstance(error, Unanswered) else root_cause(error)
    )
    why = auth.redact(explain(session.transport.failure or cause, invocation.tool.source))
    if not never_arrived(error):
        raise Unanswered(why) from None
    status = cause.code if isinstance(cause, HttpStatusError) else None
    had_session = not isinstance(error, NotStarted)
    session.suspect |= had_session and status in (400, 401, 404)
    if status == 401:
        raise _Reconnect(auth.refusal()) if auth.forget() or had_session else auth.refusal()
    if had_session and (status == 404 or (status == 400 and await _session_is_lost(session))):
        raise _Reconnect(SourceError(f"Not run. {why}"))
    advice = " It may have restarted; the next call connects anew." if session.suspect else ""
    raise SourceError(f"Not run. {why}{advice}") from None


async def _session_is_lost(session: Session) -> bool:
    """Ping the server to learn whether it has lost our session. Many say 400, not 404, to that."""
    try:
        async with asyncio.timeout(PING_SECONDS):
            await (await session.client()).session.send_ping()
    except Exception as error:
        return isinstance(cause := root_cause(error), HttpStatusError) and cause.code in (400, 404)
    return False


async def _refuse_input_requests(message: Any, call_next: Any) -> Any:
    """SDK middleware that raises `_NeedsInput` when a call asks the user for input.

    A call that only needs another round trip is left for the SDK to continue.
    """
    try:
        result = await call_next(message)
    except ConnectionClosedError as error:
        if "requestState" in (message.params or {}):  # An earlier round of this call did arrive.
            raise Unanswered from error
        raise
    if result.get("resultType") == "input_required" and result.get("inputRequests"):
        asked = (request.get("params") or {} for request in result["inputRequests"].values())
        questions = " ".join(str(p[key]) for p in asked for key in ("message", "url") if key in p)
        stopped = "The tool stopped unfinished to ask for input, which can't be given in a call."
        raise _NeedsInput(f"{stopped} It asked: {questions}" if questions else stopped)
    return result


async def _list(source: Source, auth: Auth) -> list[Any]:
    """Fetch the server's raw tool entries, in a new session that is closed before returning."""
    entries: list[Any] = []

    async def collect(message: Any, call_next: Any) -> Any:
        """SDK middleware that saves each page's tools unvalidated, so a bad one spoils no other."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        entries.extend(result["tools"])
        return result | {"tools": []}

    session = Session(source, auth, collect)
    try:
        with session.in_use():
            async with asyncio.timeout(settings.TOOLCRIB_MCP_START_SECONDS):
                await _request_all_pages(await session.client(), entries)
    except SourceError:
        raise
    except Exception as error:
        await session.close()  # So that its stderr is complete.
        if isinstance(cause := root_cause(error), HttpStatusError) and cause.code == 401:
            raise _Reconnect(auth.refusal()) if auth.forget() else auth.refusal() from None
        wrote = session.transport.stderr_tail
        why = auth.redact(explain(session.transport.failure or error, source))
        raise SourceError(f"{why} It wrote: {wrote}" if wrote else why) from None
    finally:
        await session.close()
    return [auth.redact_within(entry) for entry in entries]


async def _request_all_pages(client: Client, entries: list[Any]) -> None:
    cursor, seen = None, set()
    while (cursor := (await client.list_tools(cursor=cursor)).next_cursor) is not None:
        if cursor in seen:
            raise SourceError("The MCP server's list of tools goes round in a circle.")
        if len(entries) > MAX_LISTED:
            raise SourceError(f"The MCP server lists more than {MAX_LISTED:,} tools.")
        seen.add(cursor)
