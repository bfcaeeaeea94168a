import pytest


@pytest.fixture
def sdk(site, alice):
    """OpenAI's own client, with a chat token of Alice's."""
    from tests.assistant.completions.helpers import sdk_of  # It needs Django to be set up.

    with sdk_of(site, alice.user) as client:
        yield client
