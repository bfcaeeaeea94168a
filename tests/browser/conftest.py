import os
import shutil
from queue import SimpleQueue

import pytest

from tests.browser.site import AXE, PROGRAM, running_site
from tests.support.desk import DESK, fillers


def why_not():
    if not shutil.which(PROGRAM):
        return f"The browser tests did not run: there is no `{PROGRAM}` on PATH."
    if not AXE.exists():
        return "The browser tests did not run: they need `npm install` in tests/browser."


def pytest_terminal_summary(terminalreporter):
    if reason := why_not():
        terminalreporter.write_line(reason, yellow=True, bold=True)


# Not for the whole session: while Playwright runs, Django refuses to use its ORM in this thread.
@pytest.fixture(scope="package")
def site():
    if reason := why_not():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with running_site() as site:
        site.import_tools("desk", DESK + fillers(20))
        yield site


@pytest.fixture(scope="package")
def session(site):
    return site.sign_in("alice", "--group", "desk", "--group", "starter")


@pytest.fixture
def model(site):
    site.model.reset()
    yield site.model
    assert site.model.violations == []


@pytest.fixture
def backend(site):
    site.backend.reset()
    return site.backend


@pytest.fixture
def chat(site, session, model):
    with site.visit(session) as chat:
        chat.open()
        yield chat


@pytest.fixture
def pen():
    """Argument fragments that the model writes only as the test `put`s them. None ends them."""
    pen = SimpleQueue()
    yield pen
    pen.put(None)
