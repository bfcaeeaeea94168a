"""Lists and calls the reference MCP servers, and times a first and a later call to each.

pip install mcp-server-time mcp-server-git     (in an environment of their own)
npm install @modelcontextprotocol/server-everything @modelcontextprotocol/server-filesystem
python -m benchmarks.mcp_servers               (with their commands on PATH)
"""

import asyncio
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import django

CALLS = 50


@contextmanager
def everything_over_http() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        ["mcp-server-everything", "streamableHttp"],
        env={"PATH": os.environ["PATH"], "PORT": str(port)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as server:
        try:
            next(line for line in server.stderr or () if b"listening" in line)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.terminate()


async def watch(pauses: list[float]) -> None:
    while True:
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        pauses.append(time.perf_counter() - before)


async def measure(label: str, where: dict[str, Any], name: str, arguments: dict[str, Any]) -> None:
    from tools.models import Source, Tool, User
    from tools.sources import Invocation, mcp

    source = Source(name=label, kind="mcp", **where)
    invocation = Invocation(Tool(source=source, name_at_source=name), arguments, User(pk=1), "")
    pauses: list[float] = []
    watcher = asyncio.create_task(watch(pauses))
    times = []
    for _ in range(1 + CALLS):
        before = time.perf_counter()
        output = await mcp.run(invocation)
        times.append(1000 * (time.perf_counter() - before))
        watcher.cancel()
        if output.is_error:
            raise SystemExit(f"{label}: {output.text}")
    await mcp.close()
    count = len((await mcp.list_tools(source)).tools)
    first, later, pause = times[0], statistics.median(times[1:]), 1000 * max(pauses)
    print(f"| {label} | {count} | {first:,.0f} | {later:.1f} | {pause:.0f} |")


async def measure_all(folder: str, url: str) -> None:
    def command(name: str, *args: str) -> dict[str, Any]:
        return {"config": {"command": f"mcp-server-{name}", "args": list(args)}}

    print("| Server | Tools | First call, ms | Later calls, median ms | Longest loop pause, ms |")
    print("|---|---|---|---|---|")
    utc, hello = {"timezone": "UTC"}, {"message": "Hello"}
    await measure("time (loads the SDK)", command("time"), "get_current_time", utc)
    await measure("git", command("git"), "git_status", {"repo_path": folder})
    await measure("filesystem", command("filesystem", folder), "list_directory", {"path": folder})
    await measure("everything", command("everything"), "echo", hello)
    await measure("everything, HTTP", {"url": url}, "echo", hello)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, everything_over_http() as address:
        os.environ |= {"TOOLCRIB_HOME": home, "DJANGO_SETTINGS_MODULE": "assistant.site.settings"}
        django.setup()
        subprocess.run(["git", "init", "--quiet", home], check=True)
        asyncio.run(measure_all(home, address))
