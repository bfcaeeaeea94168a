import json
import os
import sys
from pathlib import Path

from tools.calls.arguments import FinishedCall
from tools.calls.execution import execute
from tools.credentials.shared import attach_extras
from tools.models import Source, Tool, User

DESK = str(Path(__file__).with_name("desk.py"))
PLAIN = str(Path(__file__).with_name("plain.py"))
ALICE, BOB, CAROL = User(pk=1), User(pk=2), User(pk=3)


def at(url, headers=None, **config):
    source = Source(name="desk", kind="mcp", url=url, config=config)
    attach_extras(source, headers or {})
    return source


def command(*args, environment=None):
    return at("", environment, command=sys.executable, args=list(args))


async def send(source, name, arguments=None, *, user=ALICE, **options):
    tool = Tool(source=source, name=name, name_at_source=name, **options)
    return await execute(FinishedCall(tool, arguments or {}), user=user, idempotency_key="key")


def answer(result):
    assert result.state == "done", result.text
    return json.loads(result.text)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
