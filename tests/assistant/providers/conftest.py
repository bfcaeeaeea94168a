import pytest

from tests.support.model import PATHS, ScriptedModel


@pytest.fixture
def provider(monkeypatch, settings):
    """A scripted model of this test's own, so that nothing learned about it carries over."""
    settings.TOOLCRIB_MAX_RETRY_SECONDS = 0.01
    monkeypatch.setattr("assistant.providers.client._accepted", {})
    with ScriptedModel() as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "a-secret-key")
        monkeypatch.setenv("OPENAI_API_KEY", "a-secret-key")
        yield model
    assert model.violations == []


@pytest.fixture(params=list(PATHS))
def wire(request):
    return request.param
