from decimal import Decimal

import pytest

from assistant.providers.environment import environment_model
from assistant.providers.reply import Usage


def test_cache_reads_and_writes_have_their_own_prices():
    usage = Usage(3_000_000, 1_000_000, 1_000_000, output_tokens=1_000_000)

    # Dollars a million: 1 for input, 0.10 read, 1.25 written, 5 for output.
    assert environment_model("anthropic:claude-haiku-4-5").cost_of(usage) == Decimal("7.35")
    assert environment_model("local:tiny.gguf").cost_of(usage) == 0
    assert environment_model("openai-chat:home-made").cost_of(usage) is None


def test_limits_come_from_the_price_list_unless_they_are_set(settings):
    assert environment_model("anthropic:claude-haiku-4-5").context_tokens == 200_000
    assert environment_model("openai-chat:home-made").max_tools == 128
    settings.TOOLCRIB_CONTEXT_TOKENS = 32_768
    assert environment_model("anthropic:claude-haiku-4-5").context_tokens == 32_768
    assert environment_model("local:tiny.gguf").context_tokens == settings.LLAMA_ARG_CTX_SIZE


@pytest.mark.parametrize(
    ("model", "variables", "told"),
    [
        ("anthropic:x", {}, "Set ANTHROPIC_API_KEY"),
        ("openai-responses:x", {"ANTHROPIC_API_KEY": "k"}, "Set OPENAI_API_KEY"),
        ("openai-chat:x", {"OPENAI_BASE_URL": "localhost:11434"}, "OPENAI_BASE_URL must"),
        ("openai-chat:x", {"OPENAI_BASE_URL": "http://localhost:port"}, "OPENAI_BASE_URL must"),
        ("openai-chat:x", {"OPENAI_API_KEY": "two\nlines"}, "OPENAI_API_KEY holds"),
        ("gpt-4o", {}, "openai-chat:NAME"),
        ("local:absent.gguf", {}, "toolcrib up"),
        ("openai-chat:x", {"OPENAI_BASE_URL": "http://localhost:11434/v1"}, ""),
        ("anthropic:x", {"ANTHROPIC_AUTH_TOKEN": "t"}, ""),
    ],
)
def test_a_model_that_cannot_be_tried_says_what_to_set(monkeypatch, model, variables, told):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    problem = environment_model(model).problem

    assert told in problem and bool(problem) == bool(told)
