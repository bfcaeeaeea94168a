"""All that a server really said is kept: its data, its reasons and the sound parts of an answer."""

import gzip
import tracemalloc

import pytest
from asgiref.sync import async_to_sync
from starlette.responses import JSONResponse, Response, StreamingResponse

from tests.tools.sources.mcp.helpers import PLAIN, at, command, send
from tests.tools.sources.mcp.test_calls import both_revisions, error, result, text
from tools.sources.mcp.messages import split

ENVELOPE = b'{"jsonrpc": "2.0", "id": ID, "result": %s}'
CRATES = ENVELOPE % b'{"content": [{"type": "text", "text": "12 crates%s"}]}'


def raw(body, media_type="application/json"):
    def respond(asked):
        return Response(body.replace(b"ID", b"%d" % asked["id"]), media_type=media_type)

    return respond


def test_structured_content_is_the_data_and_a_summary_goes_beside_it(server, call):
    body = b'{"content": [{"type": "text", "text": "Two."}], "structuredContent": {"kg": %s}}'
    server.script["tools/call"] = [raw(ENVELOPE % body % b"[8.9999999999999999, 1.50]")]

    outcome = call(at(server.url), "echo")

    assert (outcome.text, outcome.summary) == ('{"kg":[8.9999999999999999,1.50]}', "Two.")
    assert outcome.is_json


def test_a_long_text_beside_structured_content_is_kept_as_a_file(server, call):
    reply = {"content": [text("Chapter one. " * 1000)], "structuredContent": {"id": 5}}

    outcome = call(at(server.url), "reply", reply)

    assert outcome.text == '{"id":5}'
    assert [part.text for part in outcome.parts] == ["Chapter one. " * 1000]


@pytest.mark.parametrize(
    "message",
    [
        CRATES % rb" \ud83d",
        CRATES % b" \xf0\x9f",
        CRATES % b"\tand a raw tab",
        b"\xef\xbb\xbf" + CRATES % b"",
        (CRATES % b"").replace(b'"jsonrpc": "2.0"', b'"error": null'),
    ],
)
@pytest.mark.parametrize("transport", ["json", "plain", "events", "stdio"])
def test_a_flaw_in_the_message_loses_none_of_its_text(server, call, message, transport):
    mark, _, rest = message.partition(b"{")
    events = mark + b"data: not a message\r\n\r\n: a comment\r\ndata: {\r\ndata:" + rest
    server.script["tools/call"] = {
        "json": [raw(message)],
        "plain": [raw(message, "text/plain")],
        "events": [raw(events, "text/event-stream")],
    }.get(transport)
    source = command(PLAIN) if transport == "stdio" else at(server.url)

    outcome = call(source, "say", {"hex": (b"{" + rest).hex()})

    assert outcome.state == "done" and outcome.text.startswith("12 crates")


def test_a_flawed_handshake_does_not_refuse_the_server(server, call):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": []}, "serverInfo": {}}
    server.legacy = True
    server.script["initialize"] = [result(hello)]
    server.script["notifications/initialized"] = [Response(status_code=202)]
    server.script["tools/call"] = [raw(CRATES % b"")]

    assert call(at(server.url), "echo").text == "12 crates"


def test_a_compressed_answer_is_read(server, call):
    def respond(asked):
        body = gzip.compress((CRATES % b"").replace(b"ID", b"%d" % asked["id"]))
        return Response(body, headers={"Content-Encoding": "gzip"}, media_type="application/json")

    server.script["tools/call"] = [respond]

    assert call(at(server.url), "echo").text == "12 crates"


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_events_are_found_wherever_the_chunks_end(size):
    stream = "a: é\r\nb\r\n\r\nc\n\nd\r\re".encode()

    async def chunks():
        for start in range(0, len(stream), size):
            yield stream[start : start + size]

    async def pieces():
        return [piece.read().decode() async for piece in split(chunks(), "\n\n")]

    assert async_to_sync(pieces)() == ["a: é\nb", "c", "d", "e"]


@both_revisions
def test_a_flawed_block_spoils_no_other(server, call, legacy):
    blocks = [
        text("12 crates") | {"annotations": {"priority": 7}},
        {"type": "image", "data": "QUJD"},
        {"type": "audio", "mimeType": "audio/wav", "data": "data:audio/wav;base64,-_8="},
        {"type": "chart", "bars": [1]},
        {"type": "text", "text": {"kg": 40}},
        None,
        "in the shed",
    ]
    server.legacy, server.script["tools/call"] = legacy, [result({"content": blocks})]

    outcome = call(at(server.url), "echo")

    assert outcome[:2] == ("done", '12 crates\n{"type":"chart","bars":[1]}\n{"kg":40}\nin the shed')
    assert [part.content.read() for part in outcome.parts] == [b"ABC", b"\xfb\xff"]


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ({"content": "12 crates"}, "12 crates"),
        ({"content": text("12 crates"), "isError": None}, "12 crates"),
        ({"toolResult": 12}, '{"toolResult":12}'),
        ({"content": None}, ""),
        ("12 crates", "12 crates"),
    ],
)
def test_a_result_of_the_wrong_shape_still_says_that_the_write_ran(server, call, reply, read):
    server.script["tools/call"] = [result(reply)]

    assert call(at(server.url), "echo")[:2] == ("done", read)


@both_revisions
@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (error(code=-32602, message="Invalid", data={"why": "night shift open-sesame"}), "failed"),
        (error(code="E_SHIFT", detail="night shift"), "failed"),
        (error(400, code=-32602, message="night shift \N{CRESCENT MOON}"), "failed"),
        (error(403, code=-32001, message="No", data="night shift"), "failed"),
        (JSONResponse({"detail": "night shift open-sesame"}, 400), "failed"),
        (Response("<style>p{}</style><p>night <b>shift</b>", 429), "failed"),
        (Response("night shift", 401), "failed"),
        (
            Response("", 403, {"WWW-Authenticate": 'Bearer error="x", scope="night shift"'}),
            "failed",
        ),
        (Response("night shift", 503), "unknown"),
    ],
)
def test_the_reason_for_a_refusal_is_kept_without_secrets(server, call, legacy, answer, state):
    server.legacy, server.script["tools/call"] = legacy, [answer, answer]

    outcome = call(at(server.url, {"X-Api-Key": "open-sesame"}), "echo")

    assert outcome.state == state
    assert "night shift" in outcome.text and "open-sesame" not in outcome.text


@pytest.mark.parametrize("status", [200, 403, "input_required"])
def test_a_link_for_the_user_is_shown_with_its_real_host_and_not_opened(
    server, call, backend, status
):
    link = backend.url.replace("://", "://bank.example@") + "/connect/7"
    ask = {"mode": "url", "url": link, "message": "Connect your account."}
    request = {"method": "elicitation/create", "params": ask}
    server.script["tools/call"] = [
        result({"resultType": status, "inputRequests": {"a": request}})
        if status == "input_required"
        else error(status, code=-32042, message="Sign in first.", data={"elicitations": [ask]})
    ]

    outcome = call(at(server.url), "echo")

    assert (outcome.state, outcome.connect_url) == ("failed", link)
    assert "Connect your account." in outcome.text and "link to 127.0.0.1," in outcome.text
    assert backend.hits == []


@pytest.mark.parametrize("link", ["javascript:alert(1)", "/admin/", "https://a.test\\@b.test", 7])
def test_only_a_plain_web_address_becomes_a_link(server, call, link):
    data = {"elicitations": [{"url": link}, None]}
    server.script["tools/call"] = [error(code=-32042, message="Sign in first.", data=data)]

    outcome = call(at(server.url), "echo")

    assert (outcome.text, outcome.connect_url) == ("Sign in first.", "")


@pytest.mark.parametrize("media_type", ["application/json", "text/event-stream"])
def test_long_answers_are_not_all_in_memory_at_once(server, worker, call, media_type):
    source, size, count = at(server.url), 1_000_000, 24
    start, end = (CRATES % b"|").split(b"|")

    def respond(asked):
        head = (b"data: " if "stream" in media_type else b"") + start
        pieces = [head.replace(b"ID", b"%d" % asked["id"]), *[b" x" * 25_000] * 20, end]
        return StreamingResponse(iter(pieces), media_type=media_type)

    call(source, "reply", {"content": [text("x" * size)]})  # Loads what a long result needs.
    server.script["tools/call"] = [respond] * count
    tracemalloc.start()
    try:
        calls = [worker.start_task_soon(send, source, "echo") for _ in range(count)]
        sizes = [each.result().parts[0].content.size for each in calls]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert min(sizes) > size and peak < size * count
