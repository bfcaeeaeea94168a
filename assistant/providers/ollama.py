"""Reads the context size that Ollama really gives a model.

Ollama drops the start of a prompt that doesn't fit, without an error. Its default is 4,096 tokens
on most machines, and a Chat Completions request can neither change nor read it.
"""

import logging
from dataclasses import replace

from assistant.providers import http
from assistant.providers.errors import Failure
from assistant.providers.model import ChatModel

logger = logging.getLogger(__name__)

FINGERPRINT = b'"fp_ollama"'  # In every event of its streams.
SAFE_PROMPT_TOKENS = 3072  # These fit its smallest default, with room for a reply.
RAISE_IT = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768."


async def context_tokens(model: ChatModel) -> int:
    """Ask Ollama for a loaded model's context size, in tokens.

    If Ollama doesn't list it, as with its cloud models or behind a gateway, the size that was
    stated for the model stands.
    """
    root = replace(model, base_url=model.base_url.rstrip("/").removesuffix("/v1"))
    names = {model.id.lower(), f"{model.id.lower()}:latest"}
    try:
        loaded = (await http.get_json(root, "/api/ps"))["models"]
        return next(int(one["context_length"]) for one in loaded if one["name"].lower() in names)
    except (Failure, LookupError, StopIteration, TypeError, ValueError):
        logger.info("Ollama did not say what context it gives %s.", model.name)
        return model.context_tokens
