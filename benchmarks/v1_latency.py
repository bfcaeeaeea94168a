"""The latency that /v1 adds before the model is asked, beside the API's, in one run.

The two take turns on one running Toolcrib with 200 tools, each with a token. A sample is the time
from sending a message to its request reaching a loopback model.
Usage: python -m benchmarks.v1_latency
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import orjson
import uvloop

from benchmarks.peers.measures import STAMP, Turn
from benchmarks.peers.systems import HERE, Toolcrib
from tests.support.cluster import free_port
from tests.support.desk import fillers

WARM_UP, ANSWER_CHUNKS = 20, 30  # An answer has about 500 characters.
SAMPLES_A_CHAT = 20  # So that a long history stays near the length that was asked for.
TOKENS = """
from assistant.accounts.tokens import create_token
from assistant.accounts.users import add_user
user = add_user(name="load", groups=["all"])
print(*(create_token(user=user, name=scope, scope=scope)[1] for scope in ("api", "chat")))
"""


class Chat:
    """One conversation, through the API."""

    def __init__(self, http: aiohttp.ClientSession, url: str, token: str) -> None:
        self.http, self.url, self.path = http, url, "/api/conversations/"
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def body(self, text: str) -> dict[str, object]:
        return {"text": text, "model": Toolcrib.model}

    def note(self, events: list[dict]) -> None:
        self.path = f"/api/conversations/{events[0]['threadId']}/messages/"

    async def say(self) -> float:
        """Send a message, and return the milliseconds until the model was asked."""
        body = orjson.dumps(self.body(Turn(chunks=ANSWER_CHUNKS, gap=0).text))
        sent_at = time.monotonic_ns()
        async with self.http.post(self.url + self.path, data=body, headers=self.headers) as answer:
            answer.raise_for_status()
            heard = await answer.read()
        self.note([json.loads(line[6:]) for line in heard.split(b"\n") if line[:7] == b"data: {"])
        await asyncio.sleep(0.02)
        return (int(STAMP.findall(heard)[0][1]) - sent_at) / 1e6


class OpenAIChat(Chat):
    """One conversation through /v1, which is sent the whole history each time."""

    def __init__(self, http: aiohttp.ClientSession, url: str, token: str) -> None:
        super().__init__(http, url, token)
        self.path, self.messages = "/v1/chat/completions", list[dict[str, str]]()

    def body(self, text: str) -> dict[str, object]:
        self.messages.append({"role": "user", "content": text})
        return {"model": Toolcrib.model, "messages": self.messages, "stream": True}

    def note(self, events: list[dict]) -> None:
        text = "".join(event["choices"][0]["delta"].get("content", "") for event in events)
        self.messages.append({"role": "assistant", "content": text})


async def compare(url: str, tokens: list[str], *, earlier: int, samples: int) -> list[list[float]]:
    """Sample the API and /v1 in turn, in conversations that have `earlier` messages or more."""
    times: list[list[float]] = [[], []]
    async with aiohttp.ClientSession() as http:
        for number in range(WARM_UP + samples):
            if not earlier or number % SAMPLES_A_CHAT == 0:
                chats = Chat(http, url, tokens[0]), OpenAIChat(http, url, tokens[1])
                for chat in chats * (earlier // 2):
                    await chat.say()
            for side in (0, 1) if number % 2 else (1, 0):
                times[side].append(await chats[side].say())
    return [each[WARM_UP:] for each in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100, help="of each, for each row")
    parser.add_argument("--history", type=int, default=100, help="messages in the long history")
    options, port = parser.parse_args(), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder, model_url = Path(name), f"http://127.0.0.1:{port}"
        (tools := folder / "tools.json").write_text(json.dumps({"tools": fillers(200)}))
        site = Toolcrib(folder=folder, tools=tools, model_url=model_url, environments=folder)
        with site.cleanup:
            model = subprocess.Popen([sys.executable, HERE / "paced_model.py", str(port)])
            site.cleanup.callback(model.kill)
            site.start()
            site.cleanup.callback(site.stop)
            source = ["--source", "all", "--base-url", model_url, "--grant", "all"]
            site.run("import_tools", str(tools), *source)
            tokens = site.run("shell", "--no-imports", "-c", TOKENS).split()
            print("| Earlier messages | API, p50 (ms) | /v1, p50 (ms) | Added |\n|--:|--:|--:|--:|")
            for earlier in (0, options.history):
                run = compare(site.url, tokens, earlier=earlier, samples=options.samples)
                api, v1 = map(statistics.median, uvloop.run(run))
                print(f"| {earlier} | {api:.2f} | {v1:.2f} | {v1 - api:+.2f} |", flush=True)


if __name__ == "__main__":
    main()
