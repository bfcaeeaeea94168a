import asyncio
import os
import signal
import subprocess
import sys

import pytest
from asgiref.sync import async_to_sync

from tests.support.chat import eventually
from tests.tools.sources.mcp.helpers import (
    ALICE,
    BOB,
    CAROL,
    PLAIN,
    answer,
    at,
    command,
    is_running,
    send,
)
from tools.errors import SourceError
from tools.models import Tool
from tools.sources import Invocation, mcp
from tools.sources.mcp import sessions


@pytest.fixture
def session_of(server, call):
    server.legacy = True  # Its sessions have ids.
    return lambda source, user: answer(call(source, "whoami", user=user))["mcp-session-id"]


def test_a_session_is_kept_and_belongs_to_one_user(server, session_of):
    source = at(server.url)

    assert session_of(source, ALICE) == session_of(source, ALICE) != session_of(source, BOB)


def test_users_share_a_session_once_the_source_is_marked_stateless(server, session_of):
    source = at(server.url, stateless=True)

    assert session_of(source, ALICE) == session_of(source, BOB)


def test_a_new_credential_gets_a_new_session(server, session_of):
    before = session_of(at(server.url, {"X-Key": "first"}), ALICE)

    assert session_of(at(server.url, {"X-Key": "second"}), ALICE) != before


def test_calls_made_at_once_open_one_session(server, worker):
    server.legacy = True
    source = at(server.url)

    calls = [worker.start_task_soon(send, source, "echo", {"n": n}) for n in range(10)]

    assert [answer(each.result()) for each in calls] == [{"n": n} for n in range(10)]
    assert server.messages.count("initialize") == 1


def test_the_longest_idle_session_makes_room(server, session_of, settings):
    settings.TOOLCRIB_MCP_SESSIONS = 2
    source = at(server.url)
    alices, bobs = session_of(source, ALICE), session_of(source, BOB)
    session_of(source, ALICE)

    session_of(source, CAROL)

    assert session_of(source, ALICE) == alices
    assert session_of(source, BOB) != bobs


def test_a_busy_session_is_not_ended_to_make_room(server, worker, call, settings):
    settings.TOOLCRIB_MCP_SESSIONS = 1
    source = at(server.url)
    waiting = worker.start_task_soon(send, source, "wait", {"seconds": 60})
    assert eventually(lambda: server.ran)

    assert "sessions are busy" in call(source, "echo", user=BOB).text
    assert waiting.cancel()


def test_a_command_gets_its_own_variables_and_none_of_ours(call, monkeypatch, settings):
    monkeypatch.setenv("OPENAI_API_KEY", "the-apps-key")
    given = {"DESK_TOKEN": "open-sesame", "DESK_URL": "https://desk.example"}
    settings.TOOLCRIB_MCP_IDLE_SECONDS = 0.05

    seen = answer(call(command(PLAIN, environment=given), "whoami"))

    assert seen["environment"]["DESK_TOKEN"] == "[redacted]"
    assert seen["environment"]["DESK_URL"] == "https://desk.example"
    assert not {"OPENAI_API_KEY", "TOOLCRIB_HOME"} & set(seen["environment"])
    assert eventually(lambda: not is_running(seen["pid"])), "An idle server is stopped."


def test_a_server_that_crashed_is_started_again_and_no_write_is_repeated(worker, call, tmp_path):
    source, note = command(PLAIN), tmp_path / "note"
    first = answer(call(source, "whoami"))["pid"]
    os.kill(first, signal.SIGKILL)
    assert eventually(lambda: not is_running(first))
    [session] = worker.call(sessions._on_this_loop)
    assert eventually(lambda: not session.transport.alive)

    assert call(source, "crash", {"note": str(note)}).state == "unknown"
    last = answer(call(source, "whoami"))["pid"]
    worker.call(mcp.close)

    assert note.read_text() == "ran\n"
    assert not is_running(last)


def test_a_commands_answer_past_the_limit_is_not_read(call, settings):
    settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES = 5000
    source = command(PLAIN)

    outcome = call(source, "flood")

    assert outcome.state == "unknown" and "more than 5,000 bytes" in outcome.text
    assert call(source, "whoami").state == "done"


def test_a_server_that_hangs_is_replaced_and_none_outlives_its_loop():
    source = command(PLAIN)

    async def use():
        stuck = answer(await send(source, "whoami"))["pid"]
        assert (await send(source, "freeze", timeout_seconds=0.1)).state == "unknown"
        return stuck, answer(await send(source, "whoami"))["pid"]

    stuck, fresh = asyncio.run(use())

    assert stuck != fresh
    assert not is_running(stuck) and not is_running(fresh)


def test_a_server_that_never_starts_has_run_nothing(settings):
    silent = command("-c", "import sys; sys.stdin.read()")

    invocation = Invocation(Tool(source=silent, timeout_seconds=0.2), {}, ALICE, "key")

    with pytest.raises(SourceError, match=r"Not run\. The MCP server did not answer in time"):
        async_to_sync(mcp.run)(invocation)
    settings.TOOLCRIB_MCP_START_SECONDS = 0.2
    with pytest.raises(SourceError, match="did not answer in time"):
        async_to_sync(mcp.list_tools)(silent)


def test_only_the_admin_reads_stderr_and_without_the_secrets(call, capfd, caplog):
    script = "import os, sys; sys.exit('Bad key ' + os.environ['KEY'])"
    source = command("-c", script, environment={"KEY": "open-sesame"})

    with pytest.raises(SourceError, match=r"exited\. It wrote: Bad key \[redacted\]"):
        async_to_sync(mcp.list_tools)(source)

    assert call(source, "echo").text == "Not run. The MCP server exited."
    assert "Bad key" not in capfd.readouterr().err + caplog.text


def test_a_missing_command_is_named():
    with pytest.raises(SourceError, match="No such file or directory: no-such-server"):
        async_to_sync(mcp.list_tools)(at("", command="no-such-server"))


def test_a_worker_that_calls_no_mcp_server_never_loads_the_sdk():
    script = (
        "import asyncio, django, sys; django.setup(); import assistant.site.urls;"
        "from tools.sources import mcp; asyncio.run(mcp.close()); print('mcp' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_server_on_this_machine_is_reached_without_the_proxy(server, call, backend, monkeypatch):
    monkeypatch.setenv("http_proxy", backend.url)
    monkeypatch.setenv("no_proxy", "")

    assert call(at(server.url), "echo").state == "done"
    assert backend.hits == []
