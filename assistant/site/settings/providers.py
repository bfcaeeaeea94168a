"""Models, and how long to wait for them."""

import environ

from assistant.local.model import configured_models

env = environ.Env()

# The models people can choose from, comma-separated. The first is the default.
TOOLCRIB_MODELS = configured_models()
# Context sizes that the price list lacks or has wrong, as in `openai-chat:NAME=32768,...`.
TOOLCRIB_CONTEXT_TOKENS = env.dict("TOOLCRIB_CONTEXT_TOKENS", cast={"value": int}, default={})
# Models that take neither images nor PDFs, comma-separated.
TOOLCRIB_TEXT_ONLY_MODELS = env.list("TOOLCRIB_TEXT_ONLY_MODELS", default=[])
# Tokens of the context kept free for one reply, and Anthropic's `max_tokens`.
TOOLCRIB_REPLY_TOKENS = env.int("TOOLCRIB_REPLY_TOKENS", 32_000)
# How often a request is repeated after a passing failure.
TOOLCRIB_PROVIDER_RETRIES = env.int("TOOLCRIB_PROVIDER_RETRIES", 3)
# The longest wait before a retry, whatever `Retry-After` says.
TOOLCRIB_MAX_RETRY_SECONDS = env.float("TOOLCRIB_MAX_RETRY_SECONDS", 20)
# How long a provider may send nothing.
TOOLCRIB_STALL_SECONDS = env.float("TOOLCRIB_STALL_SECONDS", 180)
# How long one reply may take.
TOOLCRIB_MAX_REPLY_SECONDS = env.float("TOOLCRIB_MAX_REPLY_SECONDS", 1800)
# Characters in one reply: its text, reasoning and arguments together.
TOOLCRIB_MAX_REPLY_CHARACTERS = env.int("TOOLCRIB_MAX_REPLY_CHARACTERS", 8_000_000)
# Calls in one reply.
TOOLCRIB_MAX_REPLY_CALLS = env.int("TOOLCRIB_MAX_REPLY_CALLS", 256)
