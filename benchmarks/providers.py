"""CPU that the provider layer spends on one chunk and on one request, for each wire.

Usage: python -m benchmarks.providers
The scripted model runs on loopback in another process, and only this one's CPU is counted.
"""

import asyncio
import gc
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import django
import uvloop

from tests.support.model import PATHS, Script, ScriptedModel
from tests.support.model_requests import Request
from tests.support.model_streams import frames

CHUNKS, STREAMS, REQUESTS = 200, 50, 300
LONG = Script(text="word " * CHUNKS, pause=0.02)
SCHEMA = {
    "type": "object",
    "properties": {f"field{n}": {"type": "string", "description": "word " * 12} for n in range(8)},
}


def serve(urls: Any) -> None:
    with ScriptedModel() as model:
        model.respond = lambda request: LONG if request.body["model"] == "long" else Script("Yes.")
        urls.put(model.url)
        time.sleep(600)


def microseconds(job: Callable[[], object], times: int) -> float:
    began = time.process_time()
    for _ in range(times):
        job()
    return (time.process_time() - began) / times * 1e6


def measure(kind: str, runner: asyncio.Runner) -> list[float]:
    from assistant.providers import client
    from assistant.providers.context import fit
    from assistant.providers.environment import environment_model
    from assistant.providers.formats import WIRES
    from assistant.providers.formats.wire import dumps
    from assistant.providers.prompt import AssistantMessage, PastCall, Prompt, UserMessage
    from assistant.providers.reply import Reply
    from tools.schemas.spec import ToolSpec

    wire = WIRES[kind]
    tools = [ToolSpec(f"tool{n}", "word " * 40, SCHEMA) for n in range(10)]
    chunks = [data for _, data in frames(Request(kind, {}), LONG)]

    def prompt(name: str, exchanges: int = 0) -> Prompt:
        messages: list[UserMessage | AssistantMessage] = []
        for _ in range(exchanges):
            call = PastCall(uuid4(), "tool0", '{"field0": "a value"}', "word " * 100, False)
            messages += [UserMessage("word " * 20), AssistantMessage("", calls=[call])]
            messages += [AssistantMessage("word " * 80)]
        return Prompt(
            environment_model(f"{kind}:{name}"),
            "word " * 80,
            tools,
            [*messages, UserMessage("Hi")],
            "key",
        )

    def read() -> None:
        reader = wire.reader(Reply())
        for chunk in chunks:
            reader.feed(chunk)

    def build(prompt: Prompt) -> None:
        dumps(wire.request(fit(prompt)[0], wire.EXTRAS)[0])

    async def rounds(name: str, count: int) -> None:
        await asyncio.gather(*(client.stream_reply(prompt(name), Reply()) for _ in range(count)))

    runner.run(rounds("short", STREAMS))  # Opens the connections.
    gc.collect()
    return [
        microseconds(read, 200) / CHUNKS,
        microseconds(lambda: runner.run(rounds("long", STREAMS)), 1) / STREAMS / CHUNKS,
        microseconds(lambda: runner.run(rounds("short", 1)), REQUESTS),
        *(microseconds(partial(build, prompt("short", n)), 10) for n in (67, 667)),
    ]


def main() -> None:
    urls: Any = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=[urls], daemon=True).start()
    url = urls.get()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="assistant.site.settings",
            TOOLCRIB_HOME=home,
            TOOLCRIB_CONTEXT_TOKENS="1000000",
            ANTHROPIC_BASE_URL=url,
            OPENAI_BASE_URL=f"{url}/v1",
        )
        django.setup()
        from assistant.providers.http import close

        print(
            "| µs of CPU | Parse a chunk | Receive and parse a chunk | A whole short round ", end=""
        )
        print("| Build, 200 messages | Build, 2,000 messages |\n" + "|---" * 6 + "|")
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            for kind in PATHS:
                print(f"| {kind} |", " | ".join(f"{n:,.1f}" for n in measure(kind, runner)), "|")
            runner.run(close())


if __name__ == "__main__":
    main()
