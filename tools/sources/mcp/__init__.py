"""MCP servers, over Streamable HTTP or as a command on the host.

The SDK takes a second and tens of megabytes to import, so only `calls` and below load it.
"""

import sys
import time

from tools.models import Source
from tools.preloading import preload
from tools.sources import Invocation, Listing, Output, Traits
from tools.sources.mcp.forms import CommandSettingsForm, ServerSettingsForm

TRAITS = Traits("MCP", (ServerSettingsForm, CommandSettingsForm), sign_in=True)


async def list_tools(source: Source) -> Listing:
    await preload("tools.sources.mcp.calls")
    from tools.sources.mcp import calls

    return await calls.list_tools(source)


async def run(invocation: Invocation) -> Output:
    # Just short of dispatch's own timeout, which can't tell whether the call was sent.
    deadline = time.monotonic() + 0.95 * invocation.tool.timeout_seconds
    await preload("tools.sources.mcp.calls")
    from tools.sources.mcp import calls

    return await calls.run(invocation, deadline=deadline)


async def close() -> None:
    """Close this event loop's MCP sessions, and stop their server processes."""
    if close_all := getattr(sys.modules.get("tools.sources.mcp.sessions"), "close_all", None):
        await close_all()
