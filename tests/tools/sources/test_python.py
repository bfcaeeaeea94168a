import threading
from datetime import date
from functools import wraps
from typing import Literal

import pytest
from django.db import connection

from tests.tools.sources.helpers import call
from tools import ToolError, db, tool
from tools.importing.python_tools import register_python_tools
from tools.models import Source, Tool, User
from tools.permissions import permitted_tools

released = threading.Event()


def plainly_wrapped(function):
    return wraps(function)(lambda **arguments: function(**arguments))


@tool
@plainly_wrapped
async def wrapped():
    return "Ran."


@tool(read_only=True)
async def shift_on(day: date, caller: User, json: bool = False, team: Literal["a", "b"] = "a"):
    """Who works on a day.

    Args:
        day: The day in question.
    """
    return {"weekday": day.isoweekday(), "asked_by": caller.username, "team": team}


@tool
async def query_thread():
    return await db.run(lambda: threading.current_thread().name)


@tool(name="misbehave")
def _misbehave(how: str):
    if how == "refuse":
        raise ToolError("Not today.")
    if how == "hang":
        User.objects.count()
        released.wait(10)
    if how == "exit":
        raise SystemExit
    raise ValueError("hunter2")


@tool
def takes_anything(*values): ...


@pytest.fixture
def alice(transactional_db, settings):
    settings.TOOLCRIB_TOOL_MODULES = [__name__]
    register_python_tools()
    alice = User.objects.create(username="alice", time_zone="Europe/Paris")
    alice.groups.set(Source.objects.get(name="starter").groups.all())
    return alice


def test_starters_are_granted_once_and_a_revocation_survives_a_restart(alice):
    gates = {name: not tool.read_only for name, tool in permitted_tools(alice).tools.items()}
    assert gates == {
        "do_arithmetic": False,
        "recall_notes": False,
        "remember_note": True,
        "world_clock": False,
    }
    Tool.objects.get(name="world_clock").groups.clear()

    register_python_tools()

    assert "world_clock" not in permitted_tools(alice).tools


def test_a_function_gets_typed_arguments_and_its_caller(alice):
    spec = Tool.objects.get(name="shift_on").spec

    assert spec.description == "Who works on a day."
    assert list(spec.schema["properties"]) == ["day", "json", "team"]
    assert spec.schema["properties"]["day"]["description"] == "The day in question."
    answer = call("shift_on", {"day": "2027-01-01"}, user=alice).text
    assert answer == '{"weekday":5,"asked_by":"alice","team":"a"}'
    assert "Not run. day:" in call("shift_on", {"day": "soon"}, user=alice).text
    assert "*values" in Source.objects.get(name="python").sync_state.skipped["takes_anything"]


def test_an_async_function_runs_behind_a_plain_decorator(alice):
    assert call("wrapped").text == "Ran."


def test_an_async_functions_queries_take_its_own_threads(alice):
    assert call("query_thread").text.startswith("query_thread")


def test_only_a_tool_error_reaches_the_model(alice):
    assert call("misbehave", {"how": "refuse"})[:2] == ("failed", "Not today.")
    for how in ("crash", "exit"):
        result = call("misbehave", {"how": how})
        assert result.state == "unknown"
        assert "hunter2" not in result.text


def test_a_hung_function_has_bounded_threads_and_no_pooled_connection(alice, settings):
    Tool.objects.filter(name="misbehave").update(timeout_seconds=0.05)
    try:
        for _ in range(settings.TOOLCRIB_THREADS_PER_TOOL + 2):
            assert "did not answer" in call("misbehave", {"how": "hang"}).text
        threads = [t for t in threading.enumerate() if t.name.startswith("misbehave")]
        pool = connection.pool.get_stats()

        assert len(threads) == settings.TOOLCRIB_THREADS_PER_TOOL
        assert pool["pool_size"] - pool["pool_available"] < len(threads)
        assert call("do_arithmetic", {"expression": "1+1"}).text == "2"
    finally:
        released.set()


def test_a_module_that_fails_to_import_is_named_and_disables_nothing(alice, settings):
    settings.TOOLCRIB_TOOL_MODULES = ["no_such_module"]

    register_python_tools()

    assert "no_such_module" in Source.objects.get(name="python").sync_state.error
    assert Tool.objects.get(name="shift_on").enabled


def test_notes_belong_to_their_user(alice):
    bob = User.objects.create(username="bob")
    for text in ("My car is parked on level 3", "I prefer window seats", "会議は月曜日です"):
        call("remember_note", {"text": text}, user=alice)

    found = call("recall_notes", {"query": "where's the parking?"}, user=alice).text
    assert "level 3" in found and "window" not in found
    assert "window" not in call("recall_notes", {"query": "月曜日"}, user=alice).text
    assert "window" in call("recall_notes", {"query": "flights"}, user=alice).text
    assert call("recall_notes", user=bob).text == "The user has no notes."
