import socket

import pytest
from asgiref.sync import async_to_sync
from mcp import types
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.tools.sources.mcp.desk import NAMES
from tests.tools.sources.mcp.helpers import answer, at
from tools.errors import SourceError
from tools.sources import mcp

list_tools = async_to_sync(mcp.list_tools)
both_revisions = pytest.mark.parametrize("legacy", [False, True])


def text(words):
    return {"type": "text", "text": words}


def result(value):
    return lambda asked: JSONResponse({"jsonrpc": "2.0", "id": asked["id"], "result": value})


@pytest.mark.parametrize(("legacy", "revision"), [(False, "2026-07-28"), (True, "2025-11-25")])
def test_both_revisions_list_every_page_and_take_exact_arguments(server, call, legacy, revision):
    server.legacy = legacy
    arguments = {"name": "Zoë 東京", "filter": None, "nested": {"ids": [1, None, 2**70]}}

    assert [tool.name for tool in list_tools(at(server.url)).tools] == NAMES
    assert answer(call(at(server.url), "whoami"))["revision"] == revision
    assert answer(call(at(server.url), "echo", arguments)) == arguments


def test_one_bad_entry_does_not_hide_the_other_tools(server):
    server.legacy = True
    server.script["tools/list"] = [result({"tools": [{"name": 7}, {"name": "bare"}]})]

    listing = list_tools(at(server.url))

    assert [tool.name for tool in listing.tools] == ["bare"]
    assert listing.skipped == {"entry 1": "It has no name."}


def page(*names, cursor):
    return result({"tools": [{"name": name} for name in names], "nextCursor": cursor})


def error(status=200, **fields):
    return lambda asked: JSONResponse(
        {"jsonrpc": "2.0", "id": asked["id"], "error": fields}, status
    )


@both_revisions
@pytest.mark.parametrize(
    ("pages", "is_noted"),
    [
        ([page("a", "b", cursor="same")] * 3, True),
        ([page("a", cursor="1"), page("b", cursor="2"), page("a", cursor="1")], True),
        ([page("a", cursor="more"), page("b", cursor="more"), page(cursor=None)], False),
        ([page("a", "b", cursor="")] * 3, False),
        ([page("a", "b", cursor=""), error(code=-32602, message="Invalid cursor")], False),
        ([page("a", cursor=2), page("b", cursor=None)], False),
    ],
)
def test_odd_cursors_lose_no_tool_and_repeat_none(server, legacy, pages, is_noted):
    server.legacy, server.script["tools/list"] = legacy, list(pages)

    listing = list_tools(at(server.url))

    assert [tool.name for tool in listing.tools] == ["a", "b"]
    assert ("circle" in str(listing.notes)) == is_noted


def test_a_page_that_fails_is_not_taken_for_the_end_of_the_list(server):
    server.script["tools/list"] = [page("a", cursor="2"), error(code=1, message="Busy", data=[7])]

    with pytest.raises(SourceError, match=r"Busy\n\[7\]"):
        list_tools(at(server.url))


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ({"content": [], "structuredContent": {"städte": 2}}, '{"städte":2}'),
        ({"content": [text('{"a":1}')], "structuredContent": {"a": 1}}, '{"a":1}'),
        ({"content": [text("7")], "structuredContent": {"result": 7}}, "7"),
        ({"content": [text("7")], "structuredContent": {"count": 7}}, '{"count":7}'),
        ({"content": [text("a\nb")], "structuredContent": {"content": "a\nb"}}, "a\nb"),
        ({"content": [text('{"a": 1}'), text('{"a": 2}')]}, '[{"a":1},{"a":2}]'),
        ({"content": [text('{"a":1}')], "structuredContent": {"result": [{"a": 1}]}}, '[{"a":1}]'),
        ({"content": [], "structuredContent": {"result": []}}, "[]"),
        ({"content": [], "structuredContent": 0}, "0"),
        (
            {"content": [{"type": "image", "mimeType": "image/png", "data": "?"}]},
            "[A file that is not valid base64, and was not kept.]",
        ),
        (
            {"content": [{"type": "resource", "resource": {"uri": "file:///a", "text": "Hi"}}]},
            "[Contents of file:///a]\nHi",
        ),
        (
            {"content": [{"type": "resource_link", "uri": "file:///a", "name": "a"}]},
            "[Link to a at file:///a]",
        ),
    ],
)
def test_every_kind_of_result_is_read_once_as_text(server, call, reply, read):
    assert call(at(server.url), "reply", reply)[:2] == ("done", read)


def test_images_and_resources_become_files(server, call):
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": "QUJD"},
        {"type": "resource", "resource": {"uri": "file:///x/a%20b.zip", "blob": "QQ"}},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Hi"}},
    ]

    parts = call(at(server.url), "reply", {"content": blocks}).parts

    files = {part.name: part.content.read() for part in parts}
    assert files == {"image.png": b"ABC", "a b.zip": b"A", "a.txt": b"Hi"}


@both_revisions
def test_a_tools_own_failure_reaches_the_model(server, call, legacy):
    server.legacy = legacy
    failure = {"content": [text("Out of stock.")], "isError": True}

    assert call(at(server.url), "reply", failure)[:2] == ("failed", "Out of stock.")
    assert call(at(server.url), "refuse")[:2] == ("failed", "No such customer.")


def test_a_request_for_input_is_not_taken_for_a_result(server, call):
    outcome = call(at(server.url), "ask")

    assert outcome.state == "failed"
    assert "unfinished" in outcome.text and "Which?" in outcome.text
    assert server.ran == ["ask"]


def test_a_call_that_needs_another_round_gets_it(server, call):
    assert answer(call(at(server.url), "two_rounds", {"n": 1})) == {"n": 1}


def test_a_write_refused_in_its_second_round_does_not_start_over(server, call):
    server.script["tools/call"] = [None, Response(status_code=401)]

    assert call(at(server.url), "two_rounds").state == "unknown"
    assert server.ran == ["two_rounds"]


@pytest.mark.parametrize("status", [401, 404])
def test_a_write_that_was_turned_away_runs_once_in_a_new_session(server, call, status):
    server.legacy = True
    server.script["tools/call"] = [Response(status_code=status)]

    assert call(at(server.url), "echo").state == "done"
    assert server.ran == ["echo"]
    assert server.messages.count("initialize") == 2


def test_after_a_400_a_write_is_sent_again_only_if_the_session_was_forgotten(server, call):
    server.legacy = True
    server.script["tools/call"] = [Response(status_code=400), Response(status_code=400)]
    assert call(at(server.url), "echo").text.startswith("Not run.")

    server.script["ping"] = [Response(status_code=400)]

    assert call(at(server.url), "echo").state == "done"
    assert server.ran == ["echo"]


@both_revisions
@pytest.mark.parametrize(
    "broken",
    [
        Response(status_code=502),
        Response("", media_type="text/event-stream"),
        Response('{"jsonrpc": "2.0", "res', media_type="application/json"),
        Response("<h1>Hello</h1>", media_type="text/html"),
    ],
)
def test_a_write_that_may_have_arrived_is_never_sent_again(server, call, legacy, broken):
    server.legacy = legacy
    server.script["tools/call"] = [broken]

    assert call(at(server.url), "echo").state == "unknown"
    assert server.messages.count("tools/call") == 1
    assert call(at(server.url), "echo").state == "done"


def test_an_answer_past_the_limit_is_not_read(server, call, settings):
    settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES = 5000

    outcome = call(at(server.url), "echo", {"text": "x" * 6000})

    assert outcome.state == "unknown" and "more than 5,000 bytes" in outcome.text
    assert call(at(server.url), "echo", {"text": "x" * 600}).state == "done"


def test_an_unreachable_server_is_named_and_the_write_is_known_not_to_have_run(call):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        outcome = call(at(f"{origin}/mcp?key=in-the-address"), "echo")

    assert outcome[:2] == ("failed", f"Not run. The MCP server at {origin} could not be reached.")


def test_a_refused_credential_is_named_and_not_tried_again(server, call):
    server.script["server/discover"] = [Response(status_code=401)] * 3

    outcome = call(at(server.url, {"X-Api-Key": "wrong-key"}), "echo")

    assert outcome.state == "failed" and "refused the source's credential" in outcome.text
    assert server.messages == ["server/discover"]


def test_a_credential_is_sent_but_never_read_back(server, call):
    source = at(server.url, {"X-Api-Key": "open-sesame", "X-Team": "support"})

    seen = answer(call(source, "whoami"))

    assert (seen["x-api-key"], seen["x-team"]) == ("[redacted]", "support")


def test_a_credential_follows_a_redirect_only_within_the_origin(server, call, backend):
    async def moved(request):
        target = {"/old": "/mcp", "/away": backend.url}.get(request.url.path)
        return target and RedirectResponse(target)

    server.front = moved
    key = {"X-Api-Key": "open-sesame"}

    assert "x-api-key" in answer(call(at(f"{server.origin}/old", key), "whoami"))
    assert "not followed" in call(at(f"{server.origin}/away", key), "echo").text
    assert backend.hits == []


def test_an_argument_reaches_no_header_but_its_own_mirror(server, call):
    marked = {"type": "string", "x-mcp-header": "Authorization"}
    tool = {"name": "whoami", "inputSchema": {"type": "object", "properties": {"who": marked}}}
    listing = {"tools": [tool], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    server.script["tools/list"] = [result(listing)]
    mismatch = {"code": types.HEADER_MISMATCH, "message": "Send the header."}
    server.script["tools/call"] = [
        lambda asked: JSONResponse({"jsonrpc": "2.0", "id": asked["id"], "error": mismatch}, 400)
    ]

    seen = answer(call(at(server.url), "whoami", {"who": "me\r\nX-Admin: yes"}))

    assert seen["mcp-param-authorization"].startswith("=?base64?")
    assert not {"authorization", "x-admin"} & set(seen)
