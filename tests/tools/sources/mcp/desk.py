"""A small MCP server. Run as a script, it speaks stdio."""

import json
import os

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["echo", "reply", "whoami", "wait", "refuse", "ask", "two_rounds"]
CURSORS = [None, "", "last"]  # An empty cursor is a cursor.


def desk(ran):
    async def list_tools(context, params):
        page = CURSORS.index(params and params.cursor)
        tools = [
            types.Tool(
                name=name,
                input_schema={"type": "object"},
                annotations=types.ToolAnnotations(read_only_hint=name == "whoami"),
            )
            for name in NAMES[page * 3 : page * 3 + 3]
        ]
        return types.ListToolsResult(tools=tools, next_cursor=[*CURSORS, None][page + 1])

    async def call_tool(context, params):
        ran.append(params.name)
        answer = params.arguments
        match params.name:
            case "reply":
                return types.CallToolResult.model_validate(params.arguments)
            case "whoami":
                headers = dict(context.request.headers) if context.request else {}
                answer = {"pid": os.getpid(), "revision": context.protocol_version, **headers}
                answer["environment"] = {} if headers else dict(os.environ)
            case "wait":
                await anyio.sleep(params.arguments["seconds"])
            case "refuse":
                raise MCPError(types.INVALID_PARAMS, "No such customer.")
            case "ask":
                form = {"type": "object", "properties": {}}
                question = types.ElicitRequestFormParams(message="Which?", requested_schema=form)
                asked = {"which": types.ElicitRequest(params=question)}
                return types.InputRequiredResult(input_requests=asked)
            case "two_rounds" if not params.request_state:
                return types.InputRequiredResult(request_state="halfway")
        return types.CallToolResult(content=[types.TextContent(text=json.dumps(answer))])

    return Server("desk", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve():
    server = desk([])
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve)
