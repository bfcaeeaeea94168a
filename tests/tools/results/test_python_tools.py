"""Python tools take files, return them, and report progress."""

import asyncio

import pytest
from asgiref.sync import async_to_sync

from tools import File, Progress, tool
from tools.calls.arguments import FinishedCall
from tools.calls.execution import execute
from tools.models import Source, Tool, User
from tools.sources import Invocation, python

SOURCE = Source(name="python", kind="python")


@pytest.fixture(autouse=True)
def declared(monkeypatch):
    monkeypatch.setattr("tools.decorator.declared", functions := {})
    monkeypatch.setattr(python, "declared", functions)


def as_tool(function, **fields):
    tool(function)
    [listed] = async_to_sync(python.list_tools)(SOURCE).tools
    return Tool(source=SOURCE, input_schema=listed.input_schema, binding=listed.binding, **fields)


def test_a_function_is_given_files_by_handle_and_returns_one():
    def join(first: File, more: list[File], progress: Progress, cover: File | None = None):
        return "Joined.", File("all.txt", first.data + more[0].data)

    joiner = as_tool(join)
    files = {"file_1": File("a", b"A"), "file_2": File("b", b"B")}
    invocation = Invocation(joiner, {"first": "file_2", "more": ["file_1"]}, User(), "", files)

    output = async_to_sync(python.run)(invocation)

    assert (
        list(joiner.input_schema["properties"])
        == joiner.binding["files"]
        == ["first", "more", "cover"]
    )
    [file] = output.files
    assert (output.text, file.media_type, file.content.read()) == ("Joined.", "text/plain", b"BA")


def test_bytes_become_a_file():
    def draw():
        return b"\x89\xff"

    [file] = async_to_sync(python.run)(Invocation(as_tool(draw), {}, User(), "", {})).files

    assert file.content.read() == b"\x89\xff"


@pytest.mark.parametrize(
    ("limit", "outcome"), [(6000, "Finished."), (600, "still working after 600 s")]
)
def test_progress_puts_off_the_timeout_up_to_the_hard_limit(settings, monkeypatch, limit, outcome):
    async def work(progress: Progress):
        loop = asyncio.get_running_loop()
        for step in range(20):
            progress.report(step, 20, "Counting")
            await asyncio.sleep(0.001)  # Only lets the loop run. Its clock is moved by hand.
            monkeypatch.setattr(loop, "time", lambda before=loop.time: before() + 50)
        return "Finished."

    settings.TOOLCRIB_MAX_CALL_SECONDS, heard = limit, []
    call = FinishedCall(as_tool(work, timeout_seconds=500), {})

    result = async_to_sync(execute)(call, user=User(), idempotency_key="", on_progress=heard.append)

    assert outcome in result.text and heard[0] == (0, 20, "Counting")
