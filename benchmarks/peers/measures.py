"""The measures. Every turn starts a new conversation, and must deliver all its tokens."""

import asyncio
import re
import statistics
import time
from contextlib import suppress
from itertools import count

import aiohttp
import psutil

from benchmarks.peers.systems import System

STAMP = re.compile(rb"([AT])(\d{9,})Z")
GAP = 0.02  # 50 tokens a second.
MOST_STREAMS = 1280
QUESTIONS = [
    "Who am I signed in as, and which pull requests wait for my review?",
    "Find the open issues about login failures in the billing repository.",
    "Take a screenshot of the pricing page and save it next to the report.",
    "What changed in the last three commits?",
    "Add a page about the release checklist to the team's workspace, then tell me its link.",
]
_numbers = count()


class Turn:
    def __init__(self, *, chunks: int, gap: float, call: str = "") -> None:
        number = next(_numbers)  # No two messages are alike, so nothing can be cached.
        question = QUESTIONS[number % len(QUESTIONS)]
        self.text = f"{question} {number} [chunks={chunks} gap={gap} call={call}]"
        self.chunks = chunks
        self.heard: list[tuple[int, bytes]] = []

    async def take(self, system: System, http: aiohttp.ClientSession) -> "Turn":
        self.asked_at = time.monotonic_ns()
        await system.turn(http, self.text, lambda d: self.heard.append((time.monotonic_ns(), d)))
        return self

    def stamps(self) -> dict[int, int]:
        """When each token was sent, and when it was first heard. Parsed after the load is over."""
        stamps: dict[int, int] = {}
        tail = b""
        for heard_at, data in self.heard:
            for _, sent_at in STAMP.findall(tail + data):
                stamps.setdefault(int(sent_at), heard_at)
            tail = data[-24:]
        assert len(stamps) == self.chunks, f"{len(stamps)} of {self.chunks}: {self.heard[-2:]}"
        return stamps


async def added_latency(system: System, http: aiohttp.ClientSession) -> float:
    """Median milliseconds from sending a message to its request reaching the model."""
    delays = []
    for _ in range(120):
        turn = await Turn(chunks=1, gap=0).take(system, http)
        delays.append((min(turn.stamps()) - turn.asked_at) / 1e6)
        await asyncio.sleep(0.02)
    return statistics.median(delays[20:])


async def cpu_per_turn(system: System, http: aiohttp.ClientSession) -> float:
    """Milliseconds of CPU, in all its processes, for one call and 200 chunks, 16 at once."""
    turns = [Turn(chunks=200, gap=GAP, call="get_me") for _ in range(16 * 5)]

    async def lane(number: int) -> None:
        await asyncio.sleep(number * 200 * GAP / 16)
        for turn in turns[number::16]:
            await turn.take(system, http)

    await Turn(chunks=2, gap=0, call="get_me").take(system, http)
    before = _cpu_seconds(system)
    await asyncio.gather(*map(lane, range(16)))
    await asyncio.sleep(1)
    used = _cpu_seconds(system) - before
    for turn in turns:
        turn.stamps()
    return used / len(turns) * 1000


async def streams_held(system: System, http: aiohttp.ClientSession) -> int:
    """The most streams at 50 tokens a second whose p95 delivery lag stays under 50 ms."""
    held, failed = 0, 20
    while await _holds(system, http, failed):
        held, failed = failed, failed * 2
        if failed > MOST_STREAMS:
            return held
    for _ in range(3):
        middle = (held + failed) // 2
        held, failed = (middle, failed) if await _holds(system, http, middle) else (held, middle)
    return held


async def _holds(system: System, http: aiohttp.ClientSession, streams: int) -> bool:
    """Streams start evenly over 8 s and all end 14 s in. Seconds 9 to 13 are judged."""
    start = time.monotonic_ns()

    async def one(delay: float) -> Turn:
        await asyncio.sleep(delay)
        return await Turn(chunks=round((14 - delay) / GAP), gap=GAP).take(system, http)

    turns = await asyncio.gather(*(one(8 * number / streams) for number in range(streams)))
    stamps = [stamp for turn in turns for stamp in turn.stamps().items()]
    lags = [(heard - sent) / 1e6 for sent, heard in stamps if 9e9 < sent - start < 13e9]
    kept_pace = len(lags) >= 0.97 * streams * 4 / GAP  # Else some streams had yet to start.
    p95 = statistics.quantiles(lags, n=20)[-1]
    print(f"  {streams} streams: p95 lag {p95:.1f} ms{'' if kept_pace else ', late'}", flush=True)
    return kept_pace and p95 < 50


def megabytes(system: System) -> float:
    """Proportional set size: memory that processes share is counted once."""
    return sum(process.memory_full_info().pss for process in system.processes()) / 2**20


def _cpu_seconds(system: System) -> float:
    total = 0.0
    for process in system.processes():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # With that of children that have ended.
    return total
