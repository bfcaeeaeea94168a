"""Real streams, written by record.py and read here in pieces of several sizes.

They are from llama.cpp b11549 serving granite-4.0-350m, and Ollama 0.24 serving SmolLM3-3B.
"""

import json

import pytest

from assistant.providers.reply import Stop
from tests.assistant.providers.record import STREAMS
from tests.assistant.providers.rounds import read
from tests.support.model import fragments
from tools.calls.arguments import Rejected, parse_strictly


def replies(server, wire, case):
    data = (STREAMS / f"{server}.{wire}.{case}.sse").read_bytes()
    return [read(wire, *fragments(data, size)) for size in (1, 37, len(data))]


@pytest.fixture(params=["llama-cpp", "ollama"])
def server(request):
    return request.param


def test_a_call_is_read_whole(server, wire):
    for reply in replies(server, wire, "call"):
        [draft] = reply.drafts
        assert (draft.name, json.loads(draft.text)) == ("clock", {"city": "Oslo"})
        assert reply.stop is Stop.COMPLETE and reply.usage.input_tokens


def test_text_is_read_whole(server, wire):
    for reply in replies(server, wire, "text"):
        assert reply.text.strip().startswith("Hello") and reply.text.endswith("?")
        assert reply.stop is Stop.COMPLETE and reply.usage.output_tokens


def test_a_call_that_was_cut_off_cannot_run(server, wire):
    for reply in replies(server, wire, "cut"):
        assert all(isinstance(parse_strictly(draft.text), Rejected) for draft in reply.drafts)
        # On Responses, both servers say that a reply which they cut is complete.
        assert reply.stop is (Stop.COMPLETE if wire == "openai-responses" else Stop.CUT_OFF)
