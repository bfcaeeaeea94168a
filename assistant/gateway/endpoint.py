"""The ASGI application at /mcp. It checks each request, and the official SDK speaks the protocol.

It keeps no sessions, so any worker can serve any request.
"""

import asyncio
import contextvars
import io
from importlib.metadata import version
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import JSONResponse

from assistant.gateway import answers, calls, listing
from assistant.gateway.admission import ToolRequest
from assistant.gateway.clients import Client, HttpRefusal, PausedClient, check_address, identify
from assistant.oauth.addresses import challenge
from tools import db
from tools.errors import OverLimit
from tools.fairness import PerUserLimit, current_user

NO_DATABASE = "The database cannot be reached right now. Try again in a moment."

Context = ServerRequestContext[Any, Any]

requests = PerUserLimit(64, "You have too many requests under way. Wait for one to end.")


class Endpoint:
    def __init__(self) -> None:
        server = Server(
            "toolcrib",
            title="Toolcrib",
            version=version("toolcrib"),
            instructions=listing.INSTRUCTIONS,
            on_list_tools=_list_tools,
            on_call_tool=_call_tool,
            get_tool_input_schema=lambda name: None,  # Or the SDK lists all tools for each call.
        )
        self._sdk = StreamableHTTPSessionManager(
            server,
            stateless=True,
            json_response=True,
            max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        )
        self._started, self._stopping = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._run_sdk(), context=contextvars.Context())

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        request = ASGIRequest(scope, io.BytesIO())
        try:
            client = await self._accept(request)
        except HttpRefusal as refusal:
            return await _response_to(request, refusal)(scope, receive, send)
        with requests.holding(client.user_id, check=False):
            await self._started.wait()
            await self._sdk.handle_request(scope | {"client": client}, receive, send)

    async def close(self) -> None:
        await calls.stop()
        self._stopping.set()
        await self._task

    async def _accept(self, request: ASGIRequest) -> Client | PausedClient:
        """Authenticate the client and check the address and its load, before the body is read."""
        check_address(request)
        try:
            client = await db.run(identify, request)
            requests.check(client.user_id)
        except db.UNREACHABLE:
            raise HttpRefusal(503, NO_DATABASE) from None
        except OverLimit as error:
            raise HttpRefusal(error.status, str(error)) from None
        return client

    async def _run_sdk(self) -> None:
        """Run the MCP SDK's session manager until shutdown.

        This is a task of its own, as the SDK's context must be entered and left in the same task.
        """
        async with self._sdk.run():
            self._started.set()
            await self._stopping.wait()


def _response_to(request: ASGIRequest, refusal: HttpRefusal) -> JSONResponse:
    """Return the refusal as JSON, with a header that says how to sign in or when to retry."""
    response = JSONResponse({"detail": refusal.detail}, refusal.status)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = challenge(request)
    elif refusal.status in (429, 503):
        response.headers["Retry-After"] = "2"
    return response


def _client_of(context: Context) -> Client | PausedClient:
    """Return the authenticated MCP client that sent the request, and set the current user.

    A paused client gets this far, since clients hide a 401's text.
    """
    assert context.request
    client: Client | PausedClient = context.request.scope["client"]
    current_user.set(client.user_id)
    return client


async def _list_tools(
    context: Context, params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    client, cursor = _client_of(context), params.cursor if params else None
    if isinstance(client, PausedClient):
        raise MCPError(types.INVALID_REQUEST, client.why)
    try:
        return await db.run(listing.page, client, after=cursor)
    except db.UNREACHABLE:
        raise MCPError(types.INTERNAL_ERROR, NO_DATABASE) from None


async def _call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    assert context.request
    client = _client_of(context)
    if isinstance(client, PausedClient):
        return answers.error(client.why)
    request = ToolRequest(params.name, params.arguments or {}, await context.request.body())
    try:
        return await calls.answer(request, client)
    except db.UNREACHABLE:
        return answers.error(NO_DATABASE)
