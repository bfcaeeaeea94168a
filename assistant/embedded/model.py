"""Which models are offered, and how to reach one that `toolcrib up` serves itself."""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from assistant.embedded.home import Home, write_private

VENDOR_DEFAULTS = {
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6",
    "OPENAI_API_KEY": "openai-responses:gpt-6.2-sol",
}
EMBEDDED_DEFAULT = "local:Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf"
LOCAL_CONTEXT_TOKENS = 16_384
WHAT_TO_SET = (
    "An admin can connect a model on the admin's Models page, or set ANTHROPIC_API_KEY, "
    "OPENAI_API_KEY or TOOLCRIB_MODELS and restart Toolcrib."
)


class LocalEndpoint(NamedTuple):
    """The address (ending in /v1) and key of a llama.cpp server's Chat Completions API."""

    base_url: str
    api_key: str


class Unavailable(NamedTuple):
    """The status of a local model that won't be served until someone acts, with the reason."""

    message: str


NOT_NEEDED = Unavailable(
    "The default local model is not downloaded, since another model is connected. "
    f"To have both, set TOOLCRIB_MODELS={EMBEDDED_DEFAULT} and restart Toolcrib."
)
Status = LocalEndpoint | Unavailable | str  # Text says how far a model that is starting has got.


def named_models() -> list[str]:
    return list(filter(None, map(str.strip, os.environ.get("TOOLCRIB_MODELS", "").split(","))))


def configured_models() -> list[str]:
    """Return the model names from TOOLCRIB_MODELS, or else the defaults for the API keys set.

    "none" gives no names, which leaves only the models that admins connect.
    """
    named = named_models()
    if named == ["none"]:
        return []
    by_key = [model for key, model in VENDOR_DEFAULTS.items() if os.environ.get(key)]
    return named or by_key or [EMBEDDED_DEFAULT]


def local_status(home: Home, name: str) -> Status:
    """Read a local model's status file: its endpoint, its progress or why it is unavailable."""
    try:
        status = json.loads(status_file(home, name).read_text())
    except FileNotFoundError:
        return Unavailable(f"Only `toolcrib up` serves local models. {WHAT_TO_SET}")
    if isinstance(status, str):
        return status
    return Unavailable(*status) if len(status) == 1 else LocalEndpoint(*status)


def publish(home: Home, name: str, status: Status) -> None:
    """Write a local model's status to the file that the web workers read."""
    write_private(status_file(home, name), json.dumps(status))


def status_file(home: Home, name: str) -> Path:
    return home.path / "run" / f"model-{hashlib.sha256(name.encode()).hexdigest()[:8]}.json"
