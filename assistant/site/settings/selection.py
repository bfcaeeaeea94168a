"""Which permitted tools the model reads."""

import os

from assistant.site.environment import env

# on sends the ten best tools; shadow sends all and records their ranks; off ranks nothing.
TOOLCRIB_SELECTION = env.choice("TOOLCRIB_SELECTION", ("on", "shadow", "off"), "on")
# Learn from successful calls which requests each tool serves.
TOOLCRIB_SELECTION_LEARNS = env.bool("TOOLCRIB_SELECTION_LEARNS", True)
# How long ranking may take before the turn falls back to every permitted tool.
TOOLCRIB_SELECTION_TIMEOUT_MS = env.float("TOOLCRIB_SELECTION_TIMEOUT_MS", 150)
# Estimated tokens of schemas that a request may carry when it is sent every tool.
TOOLCRIB_TOOL_TOKEN_BUDGET = env.int("TOOLCRIB_TOOL_TOKEN_BUDGET", 60_000)
# A Hugging Face model or a folder, holding a sentence-transformer.
TOOLCRIB_EMBEDDING_MODEL = env.str(
    "TOOLCRIB_EMBEDDING_MODEL", "ibm-granite/granite-embedding-107m-multilingual"
)
# The chat model that writes profiles, or off. Empty means the default model, unless it is local.
TOOLCRIB_PROFILE_MODEL = env.str("TOOLCRIB_PROFILE_MODEL", "")

CELERY_IMPORTS = ["assistant.conversations.learning", "assistant.profiles.tasks"]

# Read when numpy loads. Its pool of threads would spin after every small product.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
