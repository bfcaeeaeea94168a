"""Models, and how long to wait for them."""

from assistant.embedded.model import LOCAL_CONTEXT_TOKENS, configured_models
from assistant.site.environment import env

# The models people can choose from, comma-separated. The first is the default.
TOOLCRIB_MODELS = configured_models()
# The context size of hosted models, in tokens. 0 takes each one's from the price list.
TOOLCRIB_CONTEXT_TOKENS = env.int("TOOLCRIB_CONTEXT_TOKENS", 0)
# The context size of `local:` models, in tokens. llama.cpp reads the same variable.
LLAMA_ARG_CTX_SIZE = env.int("LLAMA_ARG_CTX_SIZE", LOCAL_CONTEXT_TOKENS)
# Models that take neither images nor PDFs, comma-separated.
TOOLCRIB_TEXT_ONLY_MODELS = env.list("TOOLCRIB_TEXT_ONLY_MODELS", default=[])
# Tokens kept free for one reply, up to a quarter of the context, and Anthropic's `max_tokens`.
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
