"""A prompt only grows at its end, until old tools and results are shed."""

from datetime import timedelta
from itertools import pairwise

import pytest
from django.db.models import F

from assistant.models import ConnectedModel, Message
from tests.support.desk import fillers, listed
from tests.support.model import Script
from tools.models import Source, Tool

GAUGE, INVOICES, MAIL = "Read pressure gauge 3", "Find Acme's invoices", "Send Bob an e-mail"
WAYS = [
    ("anthropic", "native"),
    ("anthropic", "text"),
    ("openai-responses", "native"),
    ("openai-chat", "text"),
]


@pytest.fixture(autouse=True)
def many_tools(alice, grant):
    grant(fillers(30))


@pytest.fixture
def connect(model):
    def connected(wire="openai-chat", way="text", **fields):
        url = model.url if wire == "anthropic" else f"{model.url}/v1"
        fields |= {"wire": wire, "added_tools": way, "base_url": url, "is_default": True}
        ConnectedModel.objects.create(name="growing", model="scripted", **fields)

    return connected


def breaks(requests):
    return sum(not later.prompt.startswith(first.prompt) for first, later in pairwise(requests))


def pause(**length):
    Message.objects.update(created=F("created") - timedelta(**length))


@pytest.mark.parametrize(("wire", "way"), WAYS)
def test_new_subjects_loads_and_approvals_only_add_to_it(alice, model, connect, wire, way):
    connect(wire, way)
    model.will(Script(text="High.", reasoning="A gauge."))
    conversation = alice.says(GAUGE).conversation
    model.will_call("find_tools", names=[f"gauge_{n}" for n in range(30)])
    model.will_call("send_mail", to="bob@example.org", body="High")
    (approval,) = alice.says(MAIL, to=conversation).approvals
    alice.approves(approval)
    alice.says(INVOICES, to=conversation)

    first, second, *_, last = model.requests
    assert "send_mail" not in first.tool_names and "send_mail" in second.tool_names
    assert set(Tool.objects.filter(source__name="more").values_list("name", flat=True)) <= set(
        last.tool_names
    )
    assert breaks(model.requests) == 0 and bool(last.texts("tool")) == (way == "native")
    assert wire != "anthropic" or last.texts("reasoning") == ["A gauge."]


def test_a_retry_and_an_edit_reuse_what_their_branch_was_sent(alice, model):
    conversation = alice.says(GAUGE).conversation
    alice.says(MAIL, to=conversation)
    Tool.objects.filter(name="gauge_29").update(pinned=True)  # Selection would now differ.
    alice.retries(conversation)
    asked = alice.reads(conversation)["messages"][2]["id"]
    edit = {"edits": asked, "text": "And gauge 4?"}
    alice.hears("POST", f"/api/conversations/{conversation}/edit/", json=edit)

    first, second, again, edited = model.requests
    assert again.prompt == second.prompt
    assert edited.prompt.startswith(first.prompt) and MAIL not in edited.prompt


def test_a_wrapped_write_is_shown_gated_and_replayed_as_written(alice, model, backend):
    mail = {"to": "bob@example.org", "body": "High"}
    conversation = alice.says(GAUGE).conversation
    model.will_call("call_tool", name="send_mail", arguments=mail)

    turn = alice.says(MAIL, to=conversation)

    assert turn.of("TOOL_CALL_START")[0]["toolCallName"] == "send_mail" and backend.ran == []
    alice.approves(*turn.approvals)
    assert backend.ran == [("send_mail", mail)]
    assert [call["name"] for call in alice.calls_in(conversation)] == ["send_mail"]
    assert [step.name for step in model.requests[-1].steps if step.name] == ["call_tool"]


def test_a_malformed_wrapper_is_told_what_is_wrong(alice, model, backend):
    model.will_call("call_tool", name="find_invoices", client="Acme")
    model.will_call("call_tool", name="call_tool")

    assert alice.says(GAUGE).states == ["invalid"] * 2 and backend.ran == []
    assert "client" in model.requests[1].results[0]


def test_call_tool_does_not_exist_where_no_tool_is_added(alice, model, connect, backend):
    connect(way="replace")
    model.will_call("call_tool", name="gauge_3")

    assert alice.says(GAUGE).states == ["invalid"] and backend.ran == []


def test_a_sources_own_call_tool_is_left_alone(alice, model, grant, backend):
    grant([listed("call_tool", readOnlyHint=True)], source="hub")
    model.will_call("call_tool", text="Hi")

    alice.says("Use call_tool")

    assert backend.ran == [("call_tool", {"text": "Hi"})]


def test_a_revoked_tool_leaves_the_history(alice, model):
    conversation = alice.says(GAUGE).conversation
    alice.says(MAIL, to=conversation)
    Tool.objects.filter(name="send_mail").update(enabled=False)

    alice.says("Thanks", to=conversation)

    assert "send_mail" not in model.requests[-1].prompt


def test_old_tools_and_results_are_shed_once_the_cache_has_expired(alice, model, backend):
    backend.body = "".join(f"Reading {n} is normal.\n" for n in range(1000))
    model.will_call("gauge_3")
    conversation = alice.says(GAUGE).conversation
    for text in (MAIL, INVOICES):
        alice.says(text, to=conversation)
    assert breaks(model.requests) == 0 and "Reading 999" in model.requests[-1].prompt

    pause(hours=2)
    (card,) = alice.says(INVOICES, to=conversation).custom("selection")
    alice.says(GAUGE, to=conversation)

    shed, next_one = model.requests[-2:]
    assert card["shed"] and card["sent"] == 10 and shed.added_tools == []
    assert "Reading 999" not in shed.prompt and "result_1" in shed.prompt
    assert breaks([shed, next_one]) == 0


def test_a_small_context_is_never_overfilled_with_tools(alice, model, connect, grant):
    long = "Report on the plant. " * 20
    grant([listed(f"report_{n}", f"{n}. {long}", readOnlyHint=True) for n in range(60)], source="x")
    connect(context_tokens=8192)
    conversation = alice.says(GAUGE).conversation
    for start in range(0, 60, 10):
        names = [f"report_{n}" for n in range(start, start + 10)]
        model.will_call("find_tools", names=names)
        alice.says(GAUGE, to=conversation)
        assert set(names) <= set(model.requests[-1].tool_names)
        assert len(model.requests[-1].prompt) < 4 * 8192 * 3 / 4

    assert 0 < breaks(model.requests) < 6


def test_a_small_model_has_its_tools_replaced(alice, model, connect):
    connect(way="replace")
    conversation = alice.says(GAUGE).conversation
    model.will_call("find_tools", names=["gauge_29", "gauge_28"])

    alice.says(MAIL, to=conversation)

    last = model.requests[-1]
    assert {"send_mail", "gauge_29"} <= set(last.tool_names) and last.added_tools == []
    assert "call_tool" not in last.tool_names


def test_the_model_is_told_of_its_user_approvals_and_notes(alice, outsider, model):
    Source.objects.filter(name="desk").update(notes="Our clients are in Oslo.")

    alice.says(f"{INVOICES}, and {MAIL}")
    outsider.says(INVOICES)

    told, other = model.requests
    marked = [tool["name"] for tool in told.tools if "[Needs approval]" in tool["description"]]
    assert marked == ["send_mail"] and '"username":"alice"' in told.texts("system")[0]
    assert "Oslo" in told.texts("system")[0] and "Oslo" not in other.prompt
