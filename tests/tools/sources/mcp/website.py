"""The small MCP server over loopback HTTP, behind a front that tests can script."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from tests.tools.sources.mcp.desk import desk


class Site:
    def __init__(self, origin):
        self.origin, self.url, self.ran = origin, f"{origin}/mcp", []
        self._app = desk(self.ran).streamable_http_app()
        self.reset()

    def reset(self):
        self.ran.clear()
        self.legacy = False
        self.messages = []  # The method of each JSON-RPC message.
        self.script = {}  # By method: the next answers. None lets one through.
        self.front = None  # An async function that may answer any request first.

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]

        async def again():
            return unread.pop() if unread else await receive()

        await (await self._scripted(request) or self._app)(scope, again, send)

    async def _scripted(self, request):
        if self.front and (answer := await self.front(request)):
            return answer
        if request.method != "POST" or request.url.path != "/mcp":
            return None
        message = await request.json()
        method = message.get("method")
        self.messages.append(method)
        if self.legacy and method == "server/discover":
            return Response(status_code=400)
        answer = self.script[method].pop(0) if self.script.get(method) else None
        return answer(message) if callable(answer) and not isinstance(answer, Response) else answer


@contextmanager
def serving(make_site=Site):
    """`make_site` is given the origin, and returns an ASGI application."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        site = make_site(f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = uvicorn.Config(site, log_config=None, loop="asyncio", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield site
        server.should_exit = True
        thread.join()
