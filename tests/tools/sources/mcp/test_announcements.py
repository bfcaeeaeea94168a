"""A server that announces a change to its tools is synced soon, in both revisions."""

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.responses import Response

from tests.support.chat import eventually
from tests.tools.sources.mcp.helpers import at
from tests.tools.sources.mcp.website import serving


class GrowingSite:
    def __init__(self, origin):
        self.url, self.legacy = f"{origin}/mcp", False
        server = MCPServer("depot")

        @server.tool()
        async def unlock(context: Context) -> str:
            if self.legacy:
                await context.session.send_tool_list_changed()
            else:
                await context.notify_tools_changed()
            return "The scales are on."

        self._app = server.streamable_http_app()

    async def __call__(self, scope, receive, send):
        is_probe = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        app = Response(status_code=400) if self.legacy and is_probe else self._app
        await app(scope, receive, send)


@pytest.mark.parametrize("legacy", [False, True])
def test_announcements_queue_one_sync(call, monkeypatch, legacy):
    queued = []
    monkeypatch.setattr(
        "tools.tasks.sync_one.apply_async", lambda args, *_, **__: queued.append(args)
    )
    monkeypatch.setattr("tools.sources.mcp.sessions.SYNC_SECONDS", 60)
    with serving(GrowingSite) as site:
        site.legacy, source = legacy, at(site.url)
        source.pk = 7001 + legacy

        # The stream that carries announcements opens a moment after the session.
        assert eventually(lambda: call(source, "unlock").state == "done" and queued)
        call(source, "unlock")

    assert [list(args) for args in queued] == [[source.pk]]
