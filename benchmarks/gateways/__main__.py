"""Toolcrib beside other MCP gateways: the time each adds to a read, and the size of its listing.

Usage: python -m benchmarks.gateways FOLDER_OF_TOOLS_LIST_FILES [--tools 500]
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import httpx2
import platformdirs
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.gateways.systems import Gateway, gateways
from tools.schemas.spec import estimate_tokens
from tools.text import compact

ROUNDS, CALLS, ROUND_SECONDS = 10, 20, 0.4  # A slow gateway makes fewer calls in its turn.
MODES = ("legacy", "auto")  # The last revision with a handshake, and the newest.
ECHO_TOOL = {
    "name": "echo",
    "description": "Say the message back.",
    "inputSchema": {"type": "object", "properties": {"message": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}


def catalogue(folder: Path, count: int) -> list[Any]:
    """`echo` and real tools, which are repeated under numbered names if there are too few."""
    files = sorted(folder.glob("*.json"))
    real = {tool["name"]: tool for file in files for tool in json.loads(file.read_text())["tools"]}
    real.pop("echo", None)
    again = (t | {"name": f"{name}_{n}"} for n in range(2, count) for name, t in real.items())
    return [ECHO_TOOL, *real.values(), *again][:count]


async def connect(gateway: Gateway, mode: str, stack: AsyncExitStack) -> Client:
    headers = {"Authorization": f"Bearer {gateway.token}"} if gateway.token else {}
    http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
    transport = streamable_http_client(
        gateway.url, http_client=await stack.enter_async_context(http)
    )
    return await stack.enter_async_context(Client(transport, mode=mode))


async def listing_tokens(client: Client) -> int:
    """An estimate of what a model reads: the instructions, names, descriptions and schemas."""
    tools = (await client.list_tools()).tools
    read = [{"name": t.name, "description": t.description, "schema": t.input_schema} for t in tools]
    return estimate_tokens(compact(read) + (client.instructions or ""))


async def time_calls(client: Client, gateway: Gateway) -> list[float]:
    times: list[float] = []
    while len(times) < CALLS and sum(times) < 1000 * ROUND_SECONDS:
        started = time.perf_counter()
        result = await client.call_tool(gateway.tool, gateway.arguments)
        times.append(1000 * (time.perf_counter() - started))
        assert not result.is_error and "Hello" in str(result.content), (gateway.name, result)
    return times


async def measure(systems: list[Gateway]) -> None:
    """The gateways take turns, so that a busy moment falls on all of them."""
    print("| Revision | Gateway | Calls | Median ms | Added ms | 95th percentile ms | Tokens |")
    print("|---|---|---|---|---|---|---|")
    for mode in MODES:
        async with AsyncExitStack() as stack:
            clients = [await connect(gateway, mode, stack) for gateway in systems]
            tokens = [await listing_tokens(client) for client in clients]
            times: list[list[float]] = [[] for _ in systems]
            for round in range(1 + ROUNDS):
                for client, gateway, kept in zip(clients, systems, times, strict=True):
                    taken = await time_calls(client, gateway)
                    kept += taken if round else []  # The first round warms up.
            direct = statistics.median(times[0])
            for client, gateway, kept, size in zip(clients, systems, times, tokens, strict=True):
                median, tail = statistics.median(kept), statistics.quantiles(kept, n=20)[-1]
                figures = f"{median:.1f} | {median - direct:.1f} | {tail:.1f} | {size:,}"
                print(f"| {client.protocol_version} | {gateway.name} | {len(kept)} | {figures} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogues", type=Path)
    parser.add_argument("--tools", type=int, default=500)
    cache = platformdirs.user_cache_path("toolcrib") / "peers"
    parser.add_argument("--environments", type=Path, default=cache, help="where peers install")
    options = parser.parse_args()
    tools = catalogue(options.catalogues, options.tools)
    with (
        tempfile.TemporaryDirectory() as folder,
        gateways(tools, folder=Path(folder), environments=options.environments) as running,
    ):
        asyncio.run(measure(running))
