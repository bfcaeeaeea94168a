"""Toolcrib beside its peers, one after another in one run, all on loopback.

Usage: python -m benchmarks.peers FOLDER_OF_TOOLS_LIST_FILES
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import aiohttp
import platformdirs
import uvloop

from benchmarks.peers import measures
from benchmarks.peers.systems import HERE, SYSTEMS, System
from tests.support.cluster import free_port

TOOLS = 200
COLUMNS = {
    "latency": "Added latency, p50 (ms)",
    "cpu": "CPU a turn (ms)",
    "memory": "Memory (MB)",
    "streams": "Streams held",
    "start": "Warm start (s)",
}


def real_tools(folder: Path) -> list[dict[str, object]]:
    """The smallest, which favours whoever sends them all. The model calls GitHub's `get_me`."""
    files = sorted(folder.glob("*.json"))
    tools = {tool["name"]: tool for file in files for tool in json.loads(file.read_text())["tools"]}
    return sorted(tools.values(), key=lambda tool: len(str(tool["inputSchema"])))[:TOOLS]


async def measure(system: System, wanted: list[str]) -> dict[str, float]:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=300)
    with system.cleanup:
        system.start()
        system.cleanup.callback(system.stop)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
            await system.set_up(http)
            system.stop()
            figures = {"start": system.start()}
            await system.connect(http)
            if "latency" in wanted:
                figures["latency"] = await measures.added_latency(system, http)
            if "cpu" in wanted:
                figures["cpu"] = await measures.cpu_per_turn(system, http)
            figures["memory"] = measures.megabytes(system)
            if "streams" in wanted:
                figures["streams"] = await measures.streams_held(system, http)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogues", type=Path)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--measures", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    cache = platformdirs.user_cache_path("toolcrib") / "peers"
    parser.add_argument("--environments", type=Path, default=cache, help="where peers install")
    options = parser.parse_args()
    port, rows = free_port(), []
    model = subprocess.Popen([sys.executable, HERE / "paced_model.py", str(port)])
    try:
        for name in options.systems:
            with tempfile.TemporaryDirectory() as folder:
                tools = Path(folder, "tools.json")
                tools.write_text(json.dumps({"tools": real_tools(options.catalogues)}))
                system = SYSTEMS[name](
                    folder=Path(folder),
                    tools=tools,
                    model_url=f"http://127.0.0.1:{port}",
                    environments=options.environments,
                )
                print(system.name, flush=True)
                figures = uvloop.run(measure(system, options.measures))
            rows.append([system.name, *(f"{figures[key]:.4g}" for key in options.measures)])
            print(" ", rows[-1], flush=True)
    finally:
        model.kill()
    head = ["", *(COLUMNS[key] for key in options.measures)]
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(row), "|")


main()
