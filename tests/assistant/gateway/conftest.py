import pytest

from tests.support.agent import agent_of


@pytest.fixture
def agent(site, alice, monkeypatch):
    """An MCP client of Alice's."""
    monkeypatch.setattr("assistant.gateway.calls.WAIT_SECONDS", 0.2)
    agent = agent_of(site, alice)
    with agent.http:
        yield agent
