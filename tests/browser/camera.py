"""An MCP server on stdio, whose one tool reports progress until a file appears."""

import io

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from PIL.Image import radial_gradient

server = MCPServer("camera")


@server.tool()
async def photograph(when_exists: str, context: Context) -> Image:
    """Photograph the gate."""
    while not await anyio.Path(when_exists).exists():
        await context.report_progress(3, 10, "Focusing <b>")
        await anyio.sleep(0.1)
    radial_gradient("L").resize((640, 400)).save(photo := io.BytesIO(), "PNG")
    return Image(data=photo.getvalue(), format="png")


if __name__ == "__main__":
    server.run()
