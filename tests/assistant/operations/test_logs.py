import json
import logging

import pytest
from django.urls import resolve

from assistant.logs import Formatter, turn_id

PRIVATE = "my salary is 90k"


@pytest.fixture
def logged(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")

    def line(message, *args, error=None, exception_text=False, **extra):
        exc_info = error and (type(error), error, error.__traceback__)
        record = logging.makeLogRecord(
            {"msg": message, "args": args, "exc_info": exc_info, **extra}
        )
        return Formatter(style_name="json", exception_text=exception_text).format(record)

    return line


@pytest.fixture
def error():
    with pytest.raises(RuntimeError) as raised:
        try:
            int(PRIVATE)
        except ValueError as cause:
            raise RuntimeError(PRIVATE) from cause
    return raised.value


def test_a_line_is_one_json_object_with_its_turn(logged):
    token = turn_id.set("turn-1")
    line = logged("two\nlines")
    turn_id.reset(token)

    assert "\n" not in line
    assert json.loads(line)["turn"] == "turn-1"


def test_keys_and_passwords_are_masked(logged):
    line = logged("%s at %s", "sk-very-secret", "postgresql://crib:hunter2@db/crib")

    assert json.loads(line)["message"] == "*** at postgresql://crib:***@db/crib"


def test_a_traceback_says_where_and_what_but_quotes_nobody(logged, error):
    line = logged("Task raised %r", error, error=error)

    assert PRIVATE not in line
    assert all(word in line for word in ("ValueError", "RuntimeError", "test_logs.py"))


def test_exception_text_can_be_turned_on(logged, error):
    assert PRIVATE in logged("Failed", error=error, exception_text=True)


def test_a_sign_in_link_is_not_logged(logged, rf):
    request = rf.get("/accounts/link/one-time-secret/")
    request.resolver_match = resolve(request.path)

    assert "one-time-secret" not in logged("Server Error: %s", request.path, request=request)
