"""The MCP server at /mcp, which gives editors and agents the same tools and gate as chat.

The SDK takes a second and tens of megabytes to import, so it is loaded by the first request.
"""

from typing import TYPE_CHECKING, Any

from tools.preloading import preload

if TYPE_CHECKING:
    from assistant.gateway.endpoint import Endpoint

PATHS = ("/mcp", "/mcp/")

_endpoint: "Endpoint | None" = None


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    global _endpoint
    await preload("assistant.gateway.endpoint")
    from assistant.gateway.endpoint import Endpoint

    _endpoint = _endpoint or Endpoint()
    await _endpoint(scope, receive, send)


async def close() -> None:
    global _endpoint
    if _endpoint:
        await _endpoint.close()
        _endpoint = None
