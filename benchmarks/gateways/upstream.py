"""The MCP server behind every gateway. It lists the tools in a file, and answers at once.

Usage: python upstream.py PORT TOOLS_LIST_FILE
"""

import sys
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server import Server

listing = types.ListToolsResult.model_validate_json(Path(sys.argv[2]).read_text())


async def list_tools(context, params):
    return listing.model_copy()


async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(text=f"echo {params.arguments}")])


server = Server(
    "upstream",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    get_tool_input_schema=lambda name: None,
)
app = server.streamable_http_app(json_response=True)
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", timeout_keep_alive=600)
