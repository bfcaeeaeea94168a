import pytest

from tests.support.backend import Backend


@pytest.fixture
def elsewhere():
    with Backend() as running:
        yield running
