"""Nothing runs on anything but the finished arguments, and every call has one result."""

import asyncio
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from assistant.models import Turn
from tests.support.desk import listed, schema_with
from tests.support.model import Script
from tools.models import Tool

WIRES = ["anthropic", "openai-chat", "openai-responses"]
ARGUMENTS = st.fixed_dictionaries(
    {"client": st.text(max_size=12)},
    optional={"limit": st.integers(0, 10**25), "state": st.sampled_from(["open", "paid"])},
)
through_the_api = settings(max_examples=40, suppress_health_check=list(HealthCheck))


@st.composite
def written_calls(draw):
    """Arguments, and their JSON split at any places."""
    arguments = draw(ARGUMENTS)
    text = json.dumps(arguments, ensure_ascii=draw(st.booleans()))
    cuts = sorted(draw(st.sets(st.integers(1, len(text) - 1), max_size=8)))
    return arguments, [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def results_of(turn):
    return sorted(event["toolCallId"] for event in turn.of("TOOL_CALL_RESULT"))


def calls_of(turn):
    return sorted(event["toolCallId"] for event in turn.of("TOOL_CALL_START"))


@through_the_api
@given(wire=st.sampled_from(WIRES), calls=st.lists(written_calls(), min_size=1, max_size=3))
def test_however_a_reply_is_split_exactly_its_arguments_run(alice, model, backend, wire, calls):
    backend.reset()
    model.will(Script(calls=[("find_invoices", fragments) for _, fragments in calls]))

    turn = alice.says("Invoices", model=f"{wire}:scripted")

    ran = sorted(json.dumps(arguments) for _, arguments in backend.ran)
    assert ran == sorted(json.dumps(arguments) for arguments, _ in calls)
    assert results_of(turn) == calls_of(turn) and len(model.requests[-1].results) == len(calls)


@through_the_api
@given(
    wire=st.sampled_from(WIRES),
    calls=st.lists(written_calls(), min_size=1, max_size=2),
    kept=st.integers(0, 9),
    ending=st.sampled_from(["cut_off", "drop"]),
)
def test_wherever_a_reply_is_cut_nothing_runs(alice, model, backend, wire, calls, kept, ending):
    *whole, last = (fragments for _, fragments in calls)
    written = [("find_invoices", fragments) for fragments in [*whole, last[:kept]]]
    model.will(Script(calls=written, ending=ending))

    turn = alice.says("Invoices", model=f"{wire}:scripted")

    assert backend.ran == []
    assert results_of(turn) == calls_of(turn) and turn.states == ["cut_off"] * len(calls)
    assert alice.says("Go on", to=turn.conversation).text == "Done."
    assert len(model.requests[-1].results) == len(calls)


def test_a_bad_call_is_told_what_was_wrong_and_the_turn_goes_on(alice, model, backend):
    complaints = {
        '{"client": "Acme"': "not valid JSON",
        '{"client": "Acme"} {}': "trailing",
        '{"client": "A", "client": "B"}': "duplicate key",
        '{"client": "A", "limit": NaN}': "not valid JSON",
        '{"client": "A", "limit": 1e999}': "can't be sent exactly",
        '{"client": "\\ud83d"}': "not valid JSON",
        '{"client": ' + "[" * 100 + "]" * 100 + "}": "nested",
        '["Acme"]': "one JSON object",
        "": "'client' is a required property",
        '{"client": "A", "state": "lost"}': "['open', 'paid']",
        '{"client": "A", "status": "paid"}': "Unknown argument 'status'",
    }
    model.will(Script(calls=[("find_invoices", [text]) for text in complaints]))

    turn = alice.says("Invoices")

    assert backend.ran == [] and turn.text == "Done."
    for result, complaint in zip(model.requests[1].results, complaints.values(), strict=True):
        assert complaint in result


def test_no_schema_can_hang_a_worker(alice, model, backend, grant):
    tree = {"type": "array", "items": {"$ref": "#/properties/tree"}}
    fields = {
        "text": {"pattern": "^(a|aa)+$"},
        "tree": {"anyOf": [tree, tree]},
        "rows": {"uniqueItems": True},
    }
    grant([listed("match", "Match.", schema_with({}, fields), readOnlyHint=True)])
    rows = [{"n": n} for n in (True, *range(30_000))]
    calls = [{"text": "a" * 200 + "b"}, {"tree": json.loads("[" * 50 + "1" + "]" * 50)}]
    calls += [{"rows": rows}, {"rows": [{"n": 1}, {"n": 1.0}]}]
    for arguments in calls:
        model.will(Script(calls=[("match", [json.dumps(arguments)])]))

    assert alice.says("Match").states == ["invalid", "invalid", "running", "done", "invalid"]
    assert all("took too long" in result for result in model.requests[2].results)


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, KeyError])
def test_whatever_a_tool_raises_becomes_its_result(alice, model, monkeypatch, error):
    async def run(invocation):
        raise error

    monkeypatch.setattr("tools.sources.http.run", run)
    model.will_call("find_invoices", client="Acme")

    turn = alice.says("Invoices")

    assert turn.states == ["running", "failed"] and turn.text == "Done."


def test_parallel_reads_overlap(alice, model, backend):
    backend.delay = 0.5
    model.will(Script(calls=[("find_invoices", [f'{{"client": "{c}"}}']) for c in "ABC"]))

    with alice.starts("Invoices") as turn:
        turn.listen(until=lambda heard: heard.of("TOOL_CALL_RESULT"))
        assert len(backend.hits) == 3
        turn.listen()


def test_a_slow_read_fails_and_a_slow_write_has_an_unknown_outcome(alice, model, backend):
    Tool.objects.update(timeout_seconds=0.2)
    backend.delay = 1
    model.will_call("find_invoices", client="Acme")
    model.will_call("send_mail", to="kim@example.org", body="Hi")

    turn = alice.says("Mail the invoices")

    assert turn.states == ["running", "failed", "waiting"]
    assert alice.approves(turn.approvals[0]).states == ["running", "unknown"]
    assert len(backend.hits) == 2


def test_a_huge_result_is_cut_and_says_so(alice, model, backend):
    Tool.objects.update(result_cap=100)
    backend.body = "a\x00b" * 10_000
    model.will_call("find_invoices", client="Acme")

    assert alice.says("Invoices").ending == "success"
    (result,) = model.requests[1].results
    heading, _, shown = result.partition("\n")
    assert "Only a preview" in heading and "result_1" in heading
    assert 0 < 3 * shown.count("a\ufffdb") <= 100


def test_a_tools_rate_limit_refuses_the_call_over_it(alice, model, backend):
    Tool.objects.update(calls_per_minute=2)
    model.will(Script(calls=[("find_invoices", [f'{{"client": "{c}"}}']) for c in "ABC"]))

    turn = alice.says("Invoices")

    assert len(backend.hits) == 2 and turn.states.count("failed") == 1


def test_a_model_that_keeps_calling_is_stopped(alice, model, backend, settings):
    settings.TOOLCRIB_MAX_ROUNDS = 3
    for client in "ABC":
        model.will_call("find_invoices", client=client)

    turn = alice.says("Invoices")

    assert len(model.requests) == 3 and len(backend.hits) == 2
    assert results_of(turn) == calls_of(turn) and "3 rounds" in turn.custom("notice")[0]["text"]


@pytest.mark.parametrize("wire", WIRES)
def test_usage_is_summed_over_rounds(alice, model, wire):
    Tool.objects.update(price_per_call="0.25")
    one = alice.says("Hello", model=f"{wire}:scripted").custom("usage")[0]
    model.will_call("find_invoices", client="Acme")

    turn = alice.says("Invoices", model=f"{wire}:scripted")

    stored = Turn.objects.get(pk=turn.id)
    assert stored.input_tokens >= 2 * one["input_tokens"] > 0
    assert (stored.rounds, float(stored.tool_cost)) == (2, 0.25) and stored.tools_ms > 0


def test_the_turn_goes_on_after_groq_refuses_the_second_of_two_calls(alice, model, backend):
    function = {"name": "find_invoices", "arguments": '{"client": "Acme"}'}
    delta = {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
    error = {"message": "Failed to call a function.", "code": "tool_use_failed", "status_code": 400}
    events = {"choices": [{"index": 0, "delta": delta}]}, {"error": error}
    model.will(Script(raw="".join(f"data: {json.dumps(one)}\n\n" for one in events).encode()))
    model.will_say("Sorry.")

    turn = alice.says("Find Acme's invoices, and Birch's")

    assert (turn.states, turn.text, backend.hits) == (["cut_off"], "Sorry.", [])
