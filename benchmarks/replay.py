"""Labelled calls and recorded streams as timed fragments, for the latency benchmarks.

Importing this sets Django up. No server is needed.
"""

import json
import os
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

import django
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

_home = tempfile.TemporaryDirectory()
os.environ |= {"TOOLCRIB_HOME": _home.name, "DJANGO_SETTINGS_MODULE": "assistant.site.settings"}
django.setup()

from assistant.providers.errors import Failure  # noqa: E402
from assistant.providers.formats import anthropic, chat, responses  # noqa: E402
from assistant.providers.reply import Listener, Reply, Stop  # noqa: E402
from tools.calls.arguments import Draft  # noqa: E402
from tools.models import Tool  # noqa: E402

TOKENS_PER_SECOND = 110
TOKENS_BETWEEN_CALLS = 15  # One call's closing marks, and the next one's opening marks and name.
WIRES = {"anthropic-messages": anthropic, "openai-chat": chat, "openai-responses": responses}


class Replayed(NamedTuple):
    drafts: list[Draft]
    tools: dict[str, Tool]
    is_complete: bool = True


def options(description):
    parser = ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds selection/, streams/ and catalogues/")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    return parser


def splitter(name):
    """A function from text to the fragments that a model with this tokenizer would stream."""
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()

    def split(text):
        stream = tokenizer.decode_stream()
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        return [stream.step(token) or "" for token in ids]  # Empty in the middle of a character.

    return split


def tools_in(path):
    listed = json.loads(path.read_bytes())["tools"]
    return {
        t["name"]: Tool(
            name=t["name"], description=t.get("description", ""), input_schema=t["inputSchema"]
        )
        for t in listed
    }


def labelled_replies(data, split, *, separators=None):
    folder = data / "selection" / "bfcl-live"
    tools = tools_in(folder / "tools.json")
    for line in (folder / "calls.jsonl").read_bytes().splitlines():
        drafts, tokens = [], 0
        for call in json.loads(line)["calls"]:
            fragments = split(
                json.dumps(call["arguments"], ensure_ascii=False, separators=separators)
            )
            times = [(tokens + number + 1) / TOKENS_PER_SECOND for number in range(len(fragments))]
            drafts.append(Draft(call["name"], fragments=fragments, started=0, times=times))
            tokens += len(fragments) + TOKENS_BETWEEN_CALLS
        yield Replayed(drafts, tools)


def recorded_replies(data, split):
    """The real recordings that hold calls, as the product's own readers read them."""
    for path in sorted((data / "streams").glob("*/*.sse")):
        if path.name.startswith("synthetic"):
            continue
        clock = _Clock(split)
        reply = Reply(clock)
        reply.native = {"ids": []}
        reader = WIRES[path.parent.name].reader(reply)
        try:
            for line in path.read_bytes().splitlines(keepends=True):
                reader.feed(line)
                clock.stamp()
            reader.close()
            clock.stamp()
        except Failure:
            pass  # Its calls are replayed all the same: a guess at them is waste.
        if reply.drafts:
            tools = tools_in(path.with_suffix(".json"))
            yield Replayed(reply.drafts, tools, reply.stop is Stop.COMPLETE)


class _Clock(Listener):
    """Recordings have no times, so an event is taken to come once its tokens are written."""

    def __init__(self, split):
        self._split, self._tokens, self._in_this_event = split, 0, []

    def on_text(self, delta):
        self._tokens += len(self._split(delta))

    on_reasoning = on_text

    def on_call(self, draft):
        self._tokens += TOKENS_BETWEEN_CALLS

    def on_arguments(self, draft, fragment):
        self.on_text(fragment)
        self._in_this_event.append((draft, len(draft.times) - 1))

    def stamp(self):
        for draft, index in self._in_this_event:
            draft.times[index] = self._tokens / TOKENS_PER_SECOND
        self._in_this_event.clear()
