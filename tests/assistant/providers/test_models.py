from decimal import Decimal

import pytest

from assistant.models import ConnectedModel
from assistant.providers.available import resolve
from assistant.providers.environment import environment_model
from assistant.providers.prices import price_list_entry
from assistant.providers.reply import Usage
from tests.assistant.providers.rounds import read
from tests.support.model_streams import chunk, sse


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


@pytest.mark.parametrize(
    ("name", "host", "is_priced"),
    [
        ("deepseek-chat", "api.deepseek.com", True),
        ("deepseek-chat", "gateway.example.org", True),
        ("deepseek-chat", "localhost:11434", False),
        ("mistral-nemo", "[::1]:8000", False),
        ("mistral-nemo", "192.168.1.20:11434", False),
        ("mistral-nemo", "host.docker.internal:11434", False),
        ("mistral-nemo", "ollama:11434", False),
        ("gpt-4o", "localhost:4000", True),  # It can only be a gateway.
        ("claude-haiku-4-5", "litellm:4000", True),
    ],
)
def test_a_model_on_ones_own_server_is_not_charged_a_hosted_price(name, host, is_priced):
    assert bool(price_list_entry(name, f"http://{host}/v1").price) == is_priced


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.00007159, "is_byok": False}, "0.00007159"),
        ({"cost": 0}, "0"),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, "0.21"),
    ],
)
def test_the_cost_that_openrouter_reports_beats_the_price_list_but_not_the_admins(usage, cost):
    counts = {"prompt_tokens": 1_000_000, "completion_tokens": 0} | usage
    used = read("openai-chat", sse(chunk("stop", content="Hi") | {"usage": counts})).usage
    at = {"base_url": "https://openrouter.ai/api/v1", "wire": "openai-chat"}

    for name in ("openai/gpt-4o", "not-in-the-list"):
        assert resolve(ConnectedModel(model=name, **at)).cost_of(used) == Decimal(cost)
    stated = ConnectedModel(model="openai/gpt-4o", input_price=3, output_price=9, **at)
    assert resolve(stated).cost_of(used) == 3


@pytest.mark.parametrize("takes_images", [True, False])
def test_the_admin_decides_whether_a_deepseek_model_takes_images(takes_images):
    row = ConnectedModel(model="deepseek-vl2", wire="openai-chat", takes_images=takes_images)

    assert resolve(row).takes_media == takes_images
