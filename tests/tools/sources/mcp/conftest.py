from functools import partial

import pytest
from anyio.from_thread import start_blocking_portal

from tests.tools.sources.mcp.website import serving


@pytest.fixture(autouse=True)
def _database(db):
    """Sealing a secret checks the key against Postgres."""


@pytest.fixture(scope="package")
def _server():
    with serving() as server:
        yield server


@pytest.fixture
def server(_server):
    _server.reset()
    return _server


@pytest.fixture
def worker():
    """A long-lived event loop, as a web worker has."""
    from tools.sources import mcp  # This file may be read before Django is set up.

    with start_blocking_portal() as portal:
        yield portal
        portal.call(mcp.close)


@pytest.fixture
def call(worker):
    from tests.tools.sources.mcp.helpers import send

    return lambda *args, **kwargs: worker.call(partial(send, *args, **kwargs))
