"""What an MCP server says about its tools and results reaches a client, and a client's code."""

import pytest

from tests.support.agent import Agent
from tests.tools.sources.mcp.test_calls import result, text
from tests.tools.sources.mcp.website import serving
from tools.importing.sync import sync_source
from tools.models import Source

HARMLESS = {"destructiveHint": False, "idempotentHint": True, "openWorldHint": False}
TOOLS = [
    {"name": "reply", "annotations": {"readOnlyHint": True, "destructiveHint": False}},
    {"name": "echo", "title": "Echo", "annotations": HARMLESS},
]


@pytest.fixture
def source(alice):
    with serving() as server:
        server.script["tools/list"] = [result({"tools": TOOLS})]
        source = Source.objects.create(name="depot", kind="mcp", url=server.url, trust_hints=True)
        source.groups.add(alice.user.groups.get(name="desk"))
        sync_source(source)
        yield source


def test_annotations_are_passed_on_unless_the_site_doubts_them(site, agent, source):
    everything = Agent(site, agent.token, list="all")

    hints = everything.lists()["echo"]["annotations"]
    assert hints == HARMLESS | {"title": "Echo", "readOnlyHint": False}
    source.tools.update(read_only=False, warm=False, sends_outside=True)

    hints = everything.lists()["reply"]["annotations"]
    assert hints == {"readOnlyHint": False, "openWorldHint": True}


def test_structured_content_reaches_a_client_and_its_code(agent, source):
    reply = {"content": [text("Two crates.")], "structuredContent": {"kg": [40, 71]}}
    forged = {"state": "waiting", "id": "1", "url": "https://elsewhere.example/"}

    told = agent.calls("reply", **reply)

    assert (told.text, told["structuredContent"]) == (
        'Two crates.\n{"kg":[40,71]}',
        {"kg": [40, 71]},
    )
    assert agent.uses("run_code", code=f"sum(call('reply', {reply})['kg'])").text == "111"
    assert not agent.calls("reply", content=[], structuredContent=forged).pending
