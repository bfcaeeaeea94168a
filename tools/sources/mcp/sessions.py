"""The pool of open MCP sessions: one for each source and user, closed when idle."""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import anyio
from celery import signature
from django.conf import settings
from mcp import Client
from mcp.client import ClientMiddleware
from mcp.types import (
    ElicitationCapability,
    ElicitResult,
    Implementation,
    ToolListChangedNotification,
    UrlElicitationCapability,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from tools.credentials import Auth
from tools.errors import SourceError
from tools.models import Source, User
from tools.sources.mcp.transports import Http, HttpStatusError, Stdio, Transport

logger = logging.getLogger(__name__)

EVERYONE = "everyone"  # The owner of a session that all users share.
SYNC_SECONDS = 5
_sync_starts: dict[int, float] = {}  # By source: when the sync that this worker queued begins.

# A session belongs to its event loop. A short-lived loop cancels its tasks, which ends them.
_sessions: WeakKeyDictionary[asyncio.AbstractEventLoop, set["Session"]] = WeakKeyDictionary()


class NotStarted(Exception):
    """Raised when a session could not be opened, so nothing was sent. `__cause__` says why."""


class Session:
    """One connection to an MCP server.

    It lives in its own task, because the SDK's context must be exited by the task that entered it.
    """

    def __init__(
        self, source: Source, auth: Auth, middleware: ClientMiddleware, *, owner: object = None
    ) -> None:
        self.source_id, self.owner = source.pk, owner
        self.opened_with = (source.destination, auth.identity)
        self.transport: Transport = (Http if source.url else Stdio)(source, auth)
        self.calls = 0
        self.on_link: set[Callable[[dict[str, Any]], None]] = set()  # One for each running call.
        self.suspect = False  # To be replaced at its next use.
        self.retired = False
        self._client: Client | None = None
        self._failure: Exception = TimeoutError()
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._scope.deadline = anyio.current_time() + settings.TOOLCRIB_MCP_START_SECONDS
        # In an empty context, because it outlives the request that opened it.
        self._task = asyncio.create_task(self._hold(middleware), context=contextvars.Context())
        everyone = _on_this_loop()
        everyone.add(self)
        self._task.add_done_callback(lambda _: everyone.discard(self))

    @property
    def open(self) -> bool:
        return not (self.retired or self._scope.cancel_called)

    @property
    def closes_at(self) -> float:
        return self._scope.deadline

    async def client(self) -> Client:
        """Wait for the session to open and return its SDK client, or raise `NotStarted`."""
        await self._settled.wait()
        if self._client is None:
            raise NotStarted from self._failure
        return self._client

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the session from closing as idle while the block runs."""
        self.calls += 1
        self._schedule_end()
        try:
            yield
        finally:
            self.calls -= 1
            self._schedule_end()

    def retire(self) -> None:
        """Stop giving this session new calls, and close it when its current calls finish."""
        self.retired = True
        self._schedule_end()

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])

    def _schedule_end(self) -> None:
        if self.retired and not self.calls:
            self._scope.cancel()
        elif self._client:
            idle = math.inf if self.calls else settings.TOOLCRIB_MCP_IDLE_SECONDS
            self._scope.deadline = anyio.current_time() + idle

    async def _hold(self, middleware: ClientMiddleware) -> None:
        try:
            with self._scope:
                await self._connect(middleware)
        except Exception as error:
            self._failure = error
        finally:
            self._client, self.retired = None, True
            self._settled.set()

    async def _connect(self, middleware: ClientMiddleware) -> None:
        """Open and run the MCP session, trying the older transport if the handshake fails."""
        try:
            await self._serve(middleware)
        except Exception as first:
            if self._settled.is_set() or not (fallback := self.transport.fallback()):
                raise
            self.transport = fallback
            try:
                await self._serve(middleware)
            except (HttpStatusError, anyio.EndOfStream) as second:
                # Unless it wants a token, it doesn't speak that transport, so this says nothing.
                raise second if getattr(second, "code", 0) == 401 else first from None

    async def _serve(self, middleware: ClientMiddleware) -> None:
        async with Client(
            self.transport.open(),
            mode=self.transport.mode,
            client_info=Implementation(name="Toolcrib", version="1"),
            middleware=[middleware],
            message_handler=self._on_message,
            # In a shared session, a link could reach the wrong user.
            elicitation_callback=None if self.owner in (None, EVERYONE) else self._on_elicitation,
            elicitation_capabilities=ElicitationCapability(url=UrlElicitationCapability()),
            validate_tool_results=False,  # The call has run: its answer is worth having.
        ) as self._client:
            self._schedule_end()
            self._settled.set()
            if self.owner is not None:
                await _subscribe_to_changes(self._client)
            await anyio.sleep_forever()

    async def _on_elicitation(self, context: object, params: Any) -> ElicitResult:
        """Handle an MCP server's request to open a URL, by showing it on all running calls.

        The request doesn't say which call it is for. The answer is "cancel", since only the user
        could accept or decline.
        """
        for listener in self.on_link:
            listener({"message": params.message, "url": params.url})
        return ElicitResult(action="cancel")

    async def _on_message(self, message: object) -> None:
        # A listing's session has no owner. Some servers announce a change to every new session.
        if isinstance(message, ToolListChangedNotification) and self.owner is not None:
            await _queue_sync(self.source_id)


async def _subscribe_to_changes(client: Client) -> None:
    """Ask the server to announce changes to its tools, and wait until it stops doing so.

    Servers of the older revisions announce them unasked.
    """
    tools = client.server_capabilities.tools
    if tools and tools.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
        try:
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:  # The session's message handler gets each of them too.
                    pass
        except Exception as error:  # Calls still work, and periodic syncs find the changes.
            logger.info("An MCP server stopped announcing changes: %s", type(error).__name__)


async def _queue_sync(source_id: int) -> None:
    """Have Celery sync a source in a few seconds, once for all announcements until then."""
    if settings.TOOLCRIB_SYNC_MINUTES and _sync_starts.get(source_id, 0) <= time.monotonic():
        _sync_starts[source_id] = time.monotonic() + SYNC_SECONDS
        task = signature("tools.tasks.sync_one", [source_id])  # By name: it imports this package.
        await asyncio.to_thread(task.apply_async, countdown=SYNC_SECONDS)


def session_for(source: Source, user: User, auth: Auth, middleware: ClientMiddleware) -> Session:
    """Return the user's open session with the source, opening one if none is usable."""
    shared = source.config.get("stateless") is True and not auth.account
    owner = EVERYONE if shared else (user.pk, auth.account)
    current = (source.destination, auth.identity)
    for session in _on_this_loop():
        if session.source_id != source.pk or not session.open:
            continue
        if session.opened_with != current or session.suspect or not session.transport.alive:
            session.retire()
        elif session.owner == owner:
            session.transport.auth = auth
            return session
    _make_room()
    return Session(source, auth, middleware, owner=owner)


async def close_all() -> None:
    await asyncio.gather(*(session.close() for session in _on_this_loop()))


def _on_this_loop() -> set[Session]:
    return _sessions.setdefault(asyncio.get_running_loop(), set())


def _make_room() -> None:
    """If the pool is full, close the longest-idle session. Raise `SourceError` if all are busy."""
    held = [session for session in _on_this_loop() if session.open]
    if len(held) < settings.TOOLCRIB_MCP_SESSIONS:
        return
    idle = [session for session in held if not session.calls]
    if not idle:
        raise SourceError(f"Not run: all {len(held)} MCP sessions are busy. Try again shortly.")
    min(idle, key=lambda session: session.closes_at).retire()
