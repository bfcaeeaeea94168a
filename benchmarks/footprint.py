"""Warm start and idle memory of everything that `toolcrib up` runs. Linux only.

Usage: python benchmarks/footprint.py [--starts 5] [--workers 1]
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

SETTLE_SECONDS = 40  # Long enough for Celery to start and to run its periodic tasks.


@contextmanager
def up(home: str, workers: int) -> Iterator[tuple[int, float]]:
    """Yield the supervisor's id and the seconds until a turn could be served."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {"TOOLCRIB_HOME": home, "TOOLCRIB_MODELS": "openai-chat:unused"}
    env |= {"OPENAI_API_KEY": "unused", "DATABASE_URL": "", "REDIS_URL": ""}
    command = [sys.executable, "-m", "assistant", "up", f"--port={port}", f"--workers={workers}"]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        began = time.monotonic()
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            try:
                while not is_ready(client):
                    if process.poll() is not None:
                        sys.exit("toolcrib up ended")
                    time.sleep(0.02)
                yield process.pid, time.monotonic() - began
            finally:
                process.terminate()


def is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/healthz").status_code == 200
    return False


def family(pid: int) -> list[int]:
    listing = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return [pid, *(member for child in listing.split() for member in family(int(child)))]


def megabytes(pids: list[int], measure: str) -> float:
    lines = [
        line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    ]
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{measure}:")) / 1024


def print_memory(home: str, supervisor: int) -> None:
    files = sorted(Path(home, "run").glob("*.pid"))
    parts = {file.stem: family(int(file.read_text())) for file in files}
    parts |= {"supervisor": [supervisor], "total": family(supervisor)}
    print(f"{'MB':<12}{'PSS':>6}{'RSS':>6}")
    for name, pids in parts.items():
        print(f"{name:<12}{megabytes(pids, 'Pss'):6.0f}{megabytes(pids, 'Rss'):6.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        with up(home, options.workers) as (supervisor, seconds):
            print(f"first start, with a new database: {seconds:.1f} s")
            time.sleep(SETTLE_SECONDS)
            print_memory(home, supervisor)
        warm = []
        for _ in range(options.starts):
            with up(home, options.workers) as (_, seconds):
                warm.append(seconds)
    print(f"warm start: median {statistics.median(warm):.1f} s, slowest {max(warm):.1f} s")


if __name__ == "__main__":
    main()
