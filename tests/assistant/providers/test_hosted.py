"""The admin's Test, against hosted providers. Each run costs two short requests.

Set TEST_<PRESET>_API_KEY, such as TEST_GROQ_API_KEY. TEST_<PRESET>_MODEL and
TEST_<PRESET>_BASE_URL replace the model and the address; Azure needs both.
"""

import os

import pytest

from assistant.providers.model import ChatModel, key_headers
from assistant.providers.presets import PRESETS
from assistant.providers.probe import list_models, try_model

MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.2-sol",
    "azure": "",
    "gemini": "gemini-3.8-flash",
    "openrouter": "openrouter/auto",
    "mistral": "mistral-small-latest",
    "deepseek": "deepseek-flash",
    "groq": "openai/gpt-oss-120b",
}


def setting(preset, name, default=""):
    return os.environ.get(f"TEST_{preset.upper()}_{name}", default)


@pytest.mark.parametrize("preset", [preset for preset in MODELS if setting(preset, "API_KEY")])
def test_a_hosted_model_calls_a_tool_and_reads_its_result(preset):
    wire, key = PRESETS[preset].wire, setting(preset, "API_KEY")
    model = ChatModel(
        name=preset,
        wire=wire,
        id=setting(preset, "MODEL", MODELS[preset]),
        base_url=setting(preset, "BASE_URL", PRESETS[preset].base_url),
        key=key,
        headers=key_headers(wire, key),
    )

    assert [finding.text for finding in try_model(model) if finding.outcome == "failed"] == []
    assert list_models(model)
