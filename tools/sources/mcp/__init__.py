"""MCP servers, over Streamable HTTP or as a command on the host."""

from tools.sources.mcp.servers_file import is_servers_file, sources_in

__all__ = ["is_servers_file", "sources_in"]
