"""A chat model's address, key, limits and price."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from django.conf import settings
from yarl import URL

from assistant.providers.prices import Price
from assistant.providers.reply import Usage
from tools.credentials.auth import secrets_among
from tools.credentials.recognition import split_keys

UNKNOWN_CONTEXT_TOKENS = 128_000
OPENAI_MAX_TOOLS = 128
ANTHROPIC_MAX_TOOLS = 512  # Ours: Anthropic states no limit.
# The Claude models that take `tool_addition` blocks, by the start of their names.
_ADDS_TOOLS = (
    "claude-fable-5",
    "claude-haiku-5-5",
    "claude-mythos-5",
    "claude-opus-4-8",
    "claude-opus-5",
    "claude-sonnet-5-5",
    "claude-sonnet-5-6",
)
_THIS_MACHINE = (None, "localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class ChatModel:
    name: str  # What people pick, and what conversations and turns store.
    wire: str  # The request and stream format: a key of `formats.WIRES`.
    id: str  # What the provider calls it.
    base_url: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # With the key's.
    options: Mapping[str, Any] = field(default_factory=dict)  # Merged into each request's body.
    context_tokens: int = UNKNOWN_CONTEXT_TOKENS
    takes_media: bool = True  # Images and PDFs.
    added_tools: str = "text"  # How it gets tools in mid-conversation: native, text or replace.
    price: Price | None = None
    is_local: bool = False  # Served by `toolcrib up`.
    problem: str = ""  # Why it can't be asked now, and what to do about that.
    is_starting: bool = False  # The problem will pass by itself.

    @property
    def max_tools(self) -> int:
        return ANTHROPIC_MAX_TOOLS if self.wire == "anthropic" else OPENAI_MAX_TOOLS

    @property
    def reply_tokens(self) -> int:
        """How many tokens of the context are reserved for the reply."""
        return min(self.context_tokens // 4, int(settings.TOOLCRIB_REPLY_TOKENS))

    @property
    def prompt_tokens(self) -> int:
        """How many tokens the system prompt, tools and messages may take together."""
        return self.context_tokens - self.reply_tokens

    @property
    def secrets(self) -> list[str]:
        """The keys in the model's settings, for redacting error messages."""
        others = secrets_among({**self.headers, **split_keys(self.base_url)[1]})
        return [secret for secret in (self.key, URL(self.base_url).password, *others) if secret]

    @property
    def needs_all_reasoning(self) -> bool:
        """Whether the model requires a reasoning field on every earlier reply, even if empty."""
        return "deepseek" in self.id.lower()

    @property
    def needs_signed_calls(self) -> bool:
        """Whether the model requires a thought signature on each earlier reply's first call."""
        return "gemini" in self.id.lower()

    @property
    def caches_on_request(self) -> bool:
        """Whether the provider caches this model's prompts only when a request asks it to."""
        return "claude" in self.id.lower()

    @property
    def cache_seconds(self) -> int:
        """How many seconds the provider is assumed to keep an unused prompt in its cache."""
        return 5 * 60 if self.wire == "anthropic" or self.caches_on_request else 30 * 60

    @property
    def has_unknown_cost(self) -> bool:
        """Whether the model has no known price and is hosted on another machine."""
        return not self.price and URL(self.base_url).host not in _THIS_MACHINE

    def cost_of(self, usage: Usage) -> Decimal | None:
        """The cost of this token usage in US dollars, or None if it is unknown."""
        return self.price(usage) if self.price else usage.cost


def key_headers(wire: str, key: str) -> dict[str, str]:
    """The HTTP header that carries an API key in this provider format, or {} for no key."""
    if not key:
        return {}
    return {"x-api-key": key} if wire == "anthropic" else {"Authorization": f"Bearer {key}"}


def default_added_tools(wire: str, model_id: str, base_url: str) -> str:
    """How a model is given tools in mid-conversation by default: "native" or "text".

    It is "native" only where the provider is known to support that.

    Only the makers' own hosts count, since another server may ignore such tools in silence.
    """
    host = URL(base_url).host
    is_claude = (wire, host) == ("anthropic", "api.anthropic.com")
    is_openai = (wire, host) == ("openai-responses", "api.openai.com")
    return "native" if is_openai or (is_claude and model_id.startswith(_ADDS_TOOLS)) else "text"
