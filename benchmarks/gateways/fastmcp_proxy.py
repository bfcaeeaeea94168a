"""FastMCP's proxy, as its docs recommend it or with one session that all its clients share.

Usage: python fastmcp_proxy.py PORT UPSTREAM_URL [shared]
"""

import asyncio
import sys

from fastmcp import Client
from fastmcp.server import create_proxy

port, url, *shared = sys.argv[1:]
options = {"host": "127.0.0.1", "port": int(port), "log_level": "warning", "json_response": True}


async def serve() -> None:
    if not shared:
        return await create_proxy(url).run_http_async(**options)
    async with Client(url) as client:
        await create_proxy(client).run_http_async(**options)


asyncio.run(serve())
