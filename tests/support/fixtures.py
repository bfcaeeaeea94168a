"""The cast: a live site, a scripted model, a tool backend, Alice and an outsider."""

import asyncio
import socket
import threading

import pytest
import redis
import uvicorn
from django.conf import settings

from assistant.accounts.tokens import create_token
from assistant.accounts.users import add_user
from selection.refresh import embed_pending
from tests.support.backend import Backend
from tests.support.chat import Person, eventually
from tests.support.desk import DESK
from tests.support.model import ScriptedModel
from tests.tools.sources.helpers import imported


@pytest.fixture(scope="session")
def scripted_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="session")
def tool_backend():
    with Backend() as backend:
        yield backend


@pytest.fixture
def model(scripted_model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{scripted_model.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted_model.url)
    scripted_model.reset()
    yield scripted_model
    assert scripted_model.violations == [], "A real provider would have answered 400."


@pytest.fixture
def backend(tool_backend):
    tool_backend.reset()
    return tool_backend


def hold_background_work():
    """Keep the worker from polling the database, which is emptied between tests."""
    from assistant.turns.runner import runner

    asyncio.run_coroutine_threadsafe(runner.taking_work.acquire(), runner._loop).result(60)
    eventually(lambda: not runner.look_ups)


@pytest.fixture(scope="session")
def web_server(django_db_setup, django_db_blocker):
    """The real ASGI application under uvicorn, in a thread of this process."""
    config = uvicorn.Config("assistant.site.asgi:application", lifespan="on", log_config=None)
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    with django_db_blocker.unblock():
        thread.start()
        eventually(lambda: server.started or not thread.is_alive(), seconds=600)
    assert server.started
    hold_background_work()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    with django_db_blocker.unblock():
        thread.join(30)


@pytest.fixture
def site(web_server, transactional_db, model):
    """The live site's address. No turn outlives the test."""
    from assistant.turns.runner import runner

    runner._loop.call_soon_threadsafe(runner.taking_work.release)
    yield web_server
    hold_background_work()
    for turn in list(runner.turns):
        runner.cancel(turn)
    eventually(lambda: all(running.feed.closed for running in list(runner.turns.values())))
    redis.Redis.from_url(settings.REDIS_URL).flushall()


@pytest.fixture
def grant(transactional_db, backend):
    """Import tools that the backend serves, for the group "desk"."""

    def import_tools(tools, *, source="more"):
        options = {"base_url": backend.url, "groups": ["desk"], "trust_hints": True}
        imported({"tools": tools}, name=source, **options)
        embed_pending()

    return import_tools


def person(site, name, *groups):
    user = add_user(name=name, groups=groups, admin=False)
    _, secret = create_token(user=user, name="test")
    return Person(site, secret, user)


@pytest.fixture
def alice(site, grant):
    """She may use the desk's tools: a read, `find_invoices`, and a write, `send_mail`."""
    grant(DESK, source="desk")
    alice = person(site, "alice", "desk")
    with alice.http:
        yield alice


@pytest.fixture
def outsider(site):
    outsider = person(site, "outsider")
    with outsider.http:
        yield outsider
