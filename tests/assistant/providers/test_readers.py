"""What the readers make of a stream, however it is split, cut or misspelt."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assistant.providers.reply import Stop, Usage
from tests.assistant.providers.rounds import calls, read
from tests.support.model import PATHS, Script, fragments
from tests.support.model_requests import Request
from tests.support.model_streams import chunk, frames, sse
from tools.calls.arguments import Rejected, parse_strictly

FINISH = chunk("tool_calls")
wires = st.sampled_from(list(PATHS))
words = st.text(st.characters(codec="utf-8", exclude_characters="<"), max_size=20)
objects = st.dictionaries(words, words | st.integers() | st.lists(words, max_size=2), max_size=3)
written = objects.map(lambda value: json.dumps(value, ensure_ascii=False))
pieces = st.builds(fragments, written, st.integers(1, 9))
scripts = st.builds(
    Script,
    text=words,
    reasoning=words,
    calls=st.lists(st.tuples(st.sampled_from(["clock", "mail"]), pieces), max_size=3),
)


def stream(wire, script):
    return b"".join(data for _, data in frames(Request(wire, {}), script))


def said(script):
    return script.text, script.reasoning, [(name, "".join(parts)) for name, parts in script.calls]


def part(arguments=None, name=None, **keys):
    return chunk(tool_calls=[keys | {"function": {"name": name, "arguments": arguments}}])


@given(wires, scripts, st.integers(1, 300), st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_however_the_bytes_are_split_the_reply_is_the_same(wire, script, size, newline):
    reply = read(wire, *fragments(stream(wire, script).replace(b"\n", newline), size))

    assert reply.stop is Stop.COMPLETE
    assert (reply.text, reply.reasoning, calls(reply)) == said(script)


@given(wires, scripts, st.data())
def test_wherever_the_bytes_are_cut_only_a_whole_reply_is_complete(wire, script, data):
    whole = stream(wire, script)
    for lost in data.draw(st.lists(st.integers(0, len(whole)), min_size=10, max_size=10)):
        reply = read(wire, whole[: len(whole) - lost])

        is_whole = (reply.text, reply.reasoning, calls(reply)) == said(script)
        assert reply.stop is Stop.FAILED or is_whole


@given(wires, scripts)
def test_a_reply_that_ran_out_of_tokens_is_cut_off_even_if_its_calls_parse(wire, script):
    script.ending = "cut_off"

    assert read(wire, stream(wire, script)).stop is Stop.CUT_OFF


def test_an_unreadable_event_fails_the_reply_instead_of_changing_a_number(wire):
    whole = stream(wire, Script(calls=[("mail", ['{"cents": 1', "555", "}"])]))

    assert read(wire, whole.replace(b'"555"', b'"555', 1)).stop is Stop.FAILED


def test_a_surrogate_pair_split_between_chunks_comes_out_whole(wire):
    script = Script(calls=[("mail", ['{"mood": "\ud83d', '\ude00"}'])])

    assert calls(read(wire, stream(wire, script))) == [("mail", '{"mood": "😀"}')]


def test_half_a_pair_is_replaced_in_text_and_rejected_in_arguments():
    text = [chunk(content=delta) for delta in ("a\ud83d", "\ude00\ud83d", "b")]

    reply = read("openai-chat", sse(*text, part('{"a": "\ud83d"}', "mail"), FINISH))

    assert reply.text == "a😀\ufffdb"
    assert isinstance(parse_strictly(reply.drafts[0].text), Rejected)


def test_comments_a_byte_order_mark_and_events_over_several_lines_are_read():
    split = b'data:{"choices":\ndata: [{"delta": {"content": "b"}}]}\n\n'
    raw = b"\xef\xbb\xbf" + sse(chunk(content="a")) + b": busy\n\nid: 7\ndata:\n\n" + split

    reply = read("openai-chat", raw + b"data: [DONE]")

    assert (reply.text, reply.stop) == ("ab", Stop.COMPLETE)


def test_a_ping_may_hold_anything_but_excuses_no_later_event():
    raw = sse(chunk(content="a")) + b"event: ping\ndata: 2026-02-01 09:30:00\n\n"

    assert read("openai-chat", raw + sse(FINISH)).stop is Stop.COMPLETE
    assert read("openai-chat", raw + b"data: torn\n\n" + sse(FINISH)).stop is Stop.FAILED


def test_an_unknown_ending_is_good_enough_only_for_text():
    ending = chunk("function_call_filter: MALFORMED_FUNCTION_CALL")

    assert read("openai-chat", sse(chunk(content="a"), ending)).stop is Stop.COMPLETE
    assert read("openai-chat", sse(ending)).stop is Stop.FAILED


A, B = '{"a": 1}', '{"b": 2}'
ONE, TWO = [("f", A)], [("f", A), ("f", B)]
SPELLINGS = {
    "no index": ([part(A[:3], "f", id="x"), part(A[3:]), part(B, "f", id="y")], TWO),
    "no index or id": ([part(A, "f"), part("", "f"), part(B)], TWO),
    "one index for all": ([part(A, "f", index=0, id="x"), part(B, "f", index=0, id="y")], TWO),
    "one id for all": ([part(A, "f", index=0, id="x"), part(B, "f", index=1, id="x")], TWO),
    "interleaved": (
        [part("", "f", index=1), part(B[:2], "f", index=2), part(A, index=1), part(B[2:], index=2)],
        TWO,
    ),
    "interleaved by id": (
        [part("", "f", id="x"), part("", "f", id="y"), part(A, id="x"), part(B, id="y")],
        TWO,
    ),
    "name repeated": ([part(text, "f", index=0) for text in ("", A[:3], A[3:], "")], ONE),
    "a new id each time": ([part("", "f", index=0, id="x"), part(A, index=0, id="y")], ONE),
    "a new id and the name each time": (
        [part(text, "f", index=0, id=f"x{n}") for n, text in enumerate(("", A[:3], A[3:]))],
        ONE,
    ),
    "a message in place of deltas": (
        [{"choices": [{"message": {"tool_calls": [{"function": {"name": "f", "arguments": A}}]}}]}],
        ONE,
    ),
    "a new index each time": ([part("", "f", index=-1, id="x"), part(A, index=0)], ONE),
    "name last": ([part(A[:3], index=0, id="x"), part(A[3:], "f", index=0)], ONE),
    "name in pieces": ([part("", "f", index=0, id="x"), part(A, "g", index=0)], [("fg", A)]),
    "no name": ([part(A, index=0, id="x")], [("", A)]),
    "no arguments": ([part(None, "f"), part(None, "g")], [("f", ""), ("g", "")]),
    "an empty entry": ([part(A, "f", index=0), part("", "", index=1, id="")], ONE),
    "the old function_call": ([chunk(function_call={"name": "f", "arguments": A})], ONE),
    "arguments as an object": ([part({"a": 1}, "f", id="x")], ONE),
}


@pytest.mark.parametrize(("events", "expected"), SPELLINGS.values(), ids=SPELLINGS)
def test_chat_fragments_reach_their_own_call(events, expected):
    reply = read("openai-chat", sse(*events, FINISH))

    assert (calls(reply), reply.stop) == (expected, Stop.COMPLETE)


@pytest.mark.parametrize("deltas", [[A, A], [A[:4], A], ["{}", A]])
def test_repeated_or_cumulative_arguments_make_one_call_that_is_rejected(deltas):
    reply = read("openai-chat", sse(*(part(d, "f", index=0, id="x") for d in deltas), FINISH))

    (draft,) = reply.drafts
    assert isinstance(parse_strictly(draft.text), Rejected)


def test_arguments_sent_as_an_object_keep_their_own_characters():
    text = '{"n": 123456789012345678901234567890, "k": 1, "k": 2}'
    raw = sse(part("HERE", "f"), FINISH).replace(b'"HERE"', text.encode())

    assert calls(read("openai-chat", raw)) == [("f", text)]


@pytest.mark.parametrize(
    ("ending", "stop"),
    [
        ([chunk("stop")], Stop.COMPLETE),
        ([chunk("STOP"), "[DONE]"], Stop.COMPLETE),
        (["[DONE]"], Stop.COMPLETE),
        ([], Stop.FAILED),
        ([chunk("length"), FINISH], Stop.CUT_OFF),
        (
            [{"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "MAX_TOKENS"}]}],
            Stop.CUT_OFF,
        ),
        ([chunk("content_filter")], Stop.REFUSED),
        ([chunk(refusal="No."), chunk("stop")], Stop.REFUSED),
        ([chunk("something_new"), "[DONE]"], Stop.FAILED),
        ([FINISH, {"error": {"message": "Upstream died"}}, "[DONE]"], Stop.FAILED),
        ([{"object": "error", "message": "Out of memory"}, "[DONE]"], Stop.FAILED),
        ([FINISH, part("", "g", index=1)], Stop.FAILED),
    ],
)
def test_how_a_chat_reply_with_a_call_ends(ending, stop):
    assert read("openai-chat", sse(part(A, "f", index=0), *ending)).stop is stop


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>a < b</think>So <think>", "a < b", "So <think>"),
        ("<thin ice>", "", "<thin ice>"),
        ("<th", "", "<th"),
        ("Be brief.\n</think>Hello", "Be brief.\n", "Hello"),
        ("Be brief.</think>\nHello\n</think>\n", "Be brief.", "Hello\n</think>\n"),
        ("Be brief.</think>Hello", "Be brief.", "Hello"),
        ("Look it up.</think>", "Look it up.", ""),
        ("It ends at </think> tags.", "", "It ends at </think> tags."),
        ("So:\n```\n</think>\n```", "", "So:\n```\n</think>\n```"),
        ("So:\n<think>\n</think>\n", "", "So:\n<think>\n</think>\n"),
        ("<think>and </thi", "and </thi", ""),
    ],
)
def test_leading_think_tags_hold_reasoning(size, content, reasoning, text):
    reply = read("openai-chat", sse(*(chunk(content=c) for c in fragments(content, size)), FINISH))

    assert (reply.reasoning, reply.text) == (reasoning, text)


def test_content_may_be_a_list_of_parts():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}

    reply = read("openai-chat", sse(chunk("stop", content=[thought, {"text": "4"}])))

    assert (reply.reasoning, reply.text) == ("Hm", "4")


def test_input_tokens_include_cached_ones_on_every_wire():
    details = {"cached_tokens": 70, "cache_write_tokens": 20}
    claude = {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
    chat = {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 105}
    responses = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details}
    streams = {
        "anthropic": sse(
            {"type": "message_start", "message": {"usage": claude}},
            {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 5}},
        ),
        "openai-chat": sse({"usage": chat | {"prompt_tokens_details": details}}),
        "openai-responses": sse({"type": "response.completed", "response": {"usage": responses}}),
    }

    assert [read(*pair).usage for pair in streams.items()] == [Usage(100, 70, 20, 5)] * 3


@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("end_turn", Stop.COMPLETE),
        ("pause_turn", Stop.PAUSED),
        ("refusal", Stop.REFUSED),
        ("model_context_window_exceeded", Stop.CUT_OFF),
        ("schema_enforcement_failed", Stop.FAILED),
        ("something_new", Stop.FAILED),
    ],
)
def test_how_an_anthropic_reply_with_a_call_ends(reason, stop):
    whole = stream("anthropic", Script(calls=[("f", [A])]))
    changed = whole.replace(b'"stop_reason": "tool_use"', f'"stop_reason": "{reason}"'.encode())

    assert read("anthropic", changed).stop is stop


def started(id):
    return {"type": "message_start", "message": {"id": id}}


def stopped(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}}


USE = {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f"}}


@pytest.mark.parametrize(
    ("events", "stop"),
    [
        ([stopped("max_tokens"), stopped("end_turn")], Stop.CUT_OFF),
        ([stopped("tool_use"), USE], Stop.FAILED),
        ([started("second"), USE, stopped("tool_use")], Stop.FAILED),
        ([started("first"), stopped("tool_use")], Stop.COMPLETE),
    ],
)
def test_a_gateway_cannot_make_an_abandoned_anthropic_call_complete(events, stop):
    assert read("anthropic", sse(started("first"), USE, *events)).stop is stop


def test_anthropics_own_tools_are_not_our_calls():
    whole = stream("anthropic", Script(calls=[("web_search", [B]), ("f", [A])]))

    assert calls(read("anthropic", whole.replace(b'"tool_use"', b'"server_tool_use"', 1))) == ONE


def test_anthropic_arguments_may_all_be_in_the_opening_event():
    whole = stream("anthropic", Script(calls=[("f", [])]))

    assert calls(read("anthropic", whole.replace(b'"input": {}', f'"input": {A}'.encode()))) == ONE


def item(stage, **keys):
    call = {"type": "function_call", "id": "i", "call_id": "c", "name": "f"} | keys
    return {"type": f"response.output_item.{stage}", "output_index": 0, "item": call}


def delta(text, item_id="i"):
    kind = "response.function_call_arguments.delta"
    return {"type": kind, "output_index": 0, "item_id": item_id, "delta": text}


def completed(**keys):
    return {"type": "response.completed", "response": keys}


DONE = item("done", arguments=A)


@pytest.mark.parametrize(
    "events",
    [
        [DONE, completed()],
        [item("added"), DONE, DONE, completed()],
        [item("added"), delta(A[:3]), DONE, completed(output=[DONE["item"]])],
        [item("added"), delta(A[:3]), delta(A), DONE, completed()],
        [item("added"), delta(A), item("done", arguments=""), completed()],
        [item("added"), delta(A, "j"), item("done", id="k", arguments=A), completed()],
        [completed(output=[DONE["item"]])],
    ],
)
def test_a_responses_call_is_its_done_item(events):
    reply = read("openai-responses", sse(*events))

    assert (calls(reply), reply.stop) == (ONE, Stop.COMPLETE)


@pytest.mark.parametrize(
    ("events", "stop"),
    [
        ([item("added"), delta(A), completed()], Stop.CUT_OFF),
        ([item("done", arguments=A, status="incomplete"), completed()], Stop.CUT_OFF),
        ([DONE, completed(status="incomplete")], Stop.CUT_OFF),
        ([DONE, completed(incomplete_details={"reason": "content_filter"})], Stop.REFUSED),
        ([DONE, {"type": "response.failed", "response": {}}], Stop.FAILED),
        ([DONE, "[DONE]"], Stop.FAILED),
    ],
)
def test_a_responses_reply_needs_both_endings(events, stop):
    assert read("openai-responses", sse(*events)).stop is stop


def test_responses_calls_that_share_an_item_id_keep_their_own_arguments():
    other = item("done", call_id="d", name="g", arguments=B)

    assert calls(read("openai-responses", sse(DONE, other, completed()))) == [("f", A), ("g", B)]
