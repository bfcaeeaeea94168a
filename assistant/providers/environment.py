"""The models in TOOLCRIB_MODELS, set up from the variables that the vendors' own SDKs read."""

import os
from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from yarl import URL

from assistant.embedded.model import Unavailable, local_status
from assistant.providers.model import (
    UNKNOWN_CONTEXT_TOKENS,
    ChatModel,
    default_added_tools,
    key_headers,
)
from assistant.providers.prices import free, price_list_entry
from assistant.providers.reply import ProviderError

KINDS = ("anthropic", "openai-chat", "openai-responses", "local")


def environment_models() -> list[ChatModel]:
    return [environment_model(name) for name in settings.TOOLCRIB_MODELS]


def environment_model(name: str) -> ChatModel:
    """Build a ChatModel from a name such as "anthropic:NAME" and the environment's variables."""
    kind, _, model_id = name.partition(":")
    model = ChatModel(name, kind, model_id, problem=naming_problem(name))
    if model.problem:
        return model
    if kind == "local":
        return _local(model)
    try:
        model = _anthropic(model) if kind == "anthropic" else _openai(model)
    except ProviderError as error:
        model = replace(model, problem=str(error))
    listed = price_list_entry(model_id, model.base_url)
    context_tokens = settings.TOOLCRIB_CONTEXT_TOKENS or listed.context_tokens
    return replace(
        model,
        context_tokens=context_tokens or UNKNOWN_CONTEXT_TOKENS,
        takes_media=name not in settings.TOOLCRIB_TEXT_ONLY_MODELS,
        added_tools=default_added_tools(kind, model_id, model.base_url),
        price=listed.price,
    )


def naming_problem(name: str) -> str:
    """An error message if a model's name is not of the form KIND:NAME, or else ""."""
    kind, _, model_id = name.partition(":")
    if kind in KINDS and model_id:
        return ""
    forms = ", ".join(f"{kind}:NAME" for kind in KINDS)
    return f"{name!r} is not a model. TOOLCRIB_MODELS takes {forms}."


def _local(model: ChatModel) -> ChatModel:
    model = replace(
        model,
        wire="openai-chat",
        context_tokens=settings.LLAMA_ARG_CTX_SIZE,
        takes_media=False,
        added_tools="replace",
        price=free,
        is_local=True,
        options={"return_progress": True},  # It then says how much of the prompt it has read.
    )
    status = local_status(settings.TOOLCRIB_HOME, model.id)
    if isinstance(status, str):
        return replace(model, problem=status, is_starting=True)
    if isinstance(status, Unavailable):
        return replace(model, problem=status.message)
    base_url, key = status
    # llama.cpp closes the connection after a stream, without saying so.
    headers = key_headers(model.wire, key) | {"Connection": "close"}
    return replace(model, base_url=base_url, key=key, headers=headers)


def _anthropic(model: ChatModel) -> ChatModel:
    headers = key_headers(model.wire, key := _variable("ANTHROPIC_API_KEY"))
    if not key and (key := _variable("ANTHROPIC_AUTH_TOKEN")):
        headers = {"Authorization": f"Bearer {key}"}
    base_url = _base_url("ANTHROPIC", "https://api.anthropic.com", key)
    return replace(model, base_url=base_url, key=key, headers=headers | _custom_headers())


def _custom_headers() -> dict[str, str]:
    """Read ANTHROPIC_CUSTOM_HEADERS as Anthropic's SDK does: one "Name: value" on each line."""
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    pairs = (line.split(":", 1) for line in lines if ":" in line)
    return {name.strip(): value.strip() for name, value in pairs}


def _openai(model: ChatModel) -> ChatModel:
    key = _variable("OPENAI_API_KEY")
    account = {
        "OpenAI-Organization": _variable("OPENAI_ORG_ID"),
        "OpenAI-Project": _variable("OPENAI_PROJECT_ID"),
    }
    headers = key_headers(model.wire, key) | {name: v for name, v in account.items() if v}
    base_url = _base_url("OPENAI", "https://api.openai.com/v1", key)
    return replace(model, base_url=base_url, key=key, headers=headers)


def _base_url(vendor: str, default: str, key: str) -> str:
    """The vendor's API address: VENDOR_BASE_URL, or else the default.

    Raises ProviderError if it is malformed, or if the default is used without a key.
    """
    base_url = _variable(f"{vendor}_BASE_URL")
    if not base_url and not key:
        raise ProviderError(f"This model needs a key. Set {vendor}_API_KEY and restart Toolcrib.")
    with suppress(ValueError):
        url = URL(base_url or default)
        # aiohttp refuses to send a key beside a password.
        if url.scheme in ("http", "https") and url.host and not (url.user and key):
            return base_url or default
    raise ProviderError(f"{vendor}_BASE_URL must look like https://HOST/PATH, with no password.")


def _variable(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value.isprintable():
        raise ProviderError(f"{name} holds a line break or another control character.")
    return value
