"""Toolcrib's own options and limits. Each limit's default is well above real use."""

import base64

from django.core.exceptions import ImproperlyConfigured

from assistant.embedded.model import LOCAL_CONTEXT_TOKENS, configured_models
from assistant.site.environment import env

# --- Requests, calls and turns ---

# Megabytes in one request, files included.
TOOLCRIB_MAX_REQUEST_MB = env.int("TOOLCRIB_MAX_REQUEST_MB", 100)
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 2**20  # Without files. AG-UI clients post their whole history.
# Characters in one message.
TOOLCRIB_MAX_MESSAGE_CHARACTERS = env.int("TOOLCRIB_MAX_MESSAGE_CHARACTERS", 200_000)
# Characters in one call's arguments, and how deeply they may nest.
TOOLCRIB_MAX_ARGUMENT_CHARACTERS = env.int("TOOLCRIB_MAX_ARGUMENT_CHARACTERS", 2_000_000)
TOOLCRIB_MAX_NESTING = env.int("TOOLCRIB_MAX_NESTING", 64)
# Characters of a result that a model is sent whole, for a tool without a cap of its own.
TOOLCRIB_MAX_RESULT_CHARACTERS = env.int("TOOLCRIB_MAX_RESULT_CHARACTERS", 50_000)
# How long a call may last while it goes on reporting progress.
TOOLCRIB_MAX_CALL_SECONDS = env.float("TOOLCRIB_MAX_CALL_SECONDS", 1800)
# Whether models may run Python in a sandbox, and the limits on one run.
TOOLCRIB_RUN_CODE = env.bool("TOOLCRIB_RUN_CODE", True)
TOOLCRIB_CODE_CPU_SECONDS = env.float("TOOLCRIB_CODE_CPU_SECONDS", 5)
TOOLCRIB_CODE_SECONDS = env.float("TOOLCRIB_CODE_SECONDS", 300)
TOOLCRIB_CODE_MEMORY_MB = env.int("TOOLCRIB_CODE_MEMORY_MB", 500)
TOOLCRIB_CODE_CALLS = env.int("TOOLCRIB_CODE_CALLS", 200)
# Model requests in one turn.
TOOLCRIB_MAX_ROUNDS = env.int("TOOLCRIB_MAX_ROUNDS", 25)
# For each user.
TOOLCRIB_TURNS_PER_MINUTE = env.int("TOOLCRIB_TURNS_PER_MINUTE", 60)
TOOLCRIB_TURNS_AT_ONCE = env.int("TOOLCRIB_TURNS_AT_ONCE", 10)
# For all of one user's MCP clients together.
TOOLCRIB_CLIENT_CALLS_PER_MINUTE = env.int("TOOLCRIB_CLIENT_CALLS_PER_MINUTE", 600)
TOOLCRIB_CLIENT_WAITING_CALLS = env.int("TOOLCRIB_CLIENT_WAITING_CALLS", 100)
# For a user without a budget of their own.
TOOLCRIB_MONTHLY_TOKENS = env.int("TOOLCRIB_MONTHLY_TOKENS", 1_000_000_000)
# How long a call waits for approval.
TOOLCRIB_APPROVAL_HOURS = env.float("TOOLCRIB_APPROVAL_HOURS", 7 * 24)
# Whether users may let calls run without asking, in one conversation or routine.
TOOLCRIB_USER_ALLOWANCES = env.bool("TOOLCRIB_USER_ALLOWANCES", True)
# Runs of routines that the whole site has under way at once. The rest stay queued.
TOOLCRIB_ROUTINES_AT_ONCE = env.int("TOOLCRIB_ROUTINES_AT_ONCE", 16)
# Whether the record of a write that ran outlives its conversation and its user.
TOOLCRIB_KEEP_WRITES = env.bool("TOOLCRIB_KEEP_WRITES", True)
# Conversations untouched for this long are deleted. 0 keeps them for ever.
TOOLCRIB_RETENTION_DAYS = env.int("TOOLCRIB_RETENTION_DAYS", 0)
# How long a worker may be silent before its turns are reclaimed.
TOOLCRIB_LEASE_SECONDS = env.float("TOOLCRIB_LEASE_SECONDS", 20)
# How long a worker that is told to stop lets its turns finish.
TOOLCRIB_DRAIN_SECONDS = env.float("TOOLCRIB_DRAIN_SECONDS", 20)

# --- Attached files ---

# Files with one message.
TOOLCRIB_MAX_ATTACHMENTS = env.int("TOOLCRIB_MAX_ATTACHMENTS", 20)
DATA_UPLOAD_MAX_NUMBER_FILES = max(100, TOOLCRIB_MAX_ATTACHMENTS)  # Where Django stops parsing.
# Bytes in one file.
TOOLCRIB_MAX_ATTACHMENT_BYTES = env.int("TOOLCRIB_MAX_ATTACHMENT_BYTES", 20_000_000)
# Megabytes of one user's attachments, returned files and long results together.
TOOLCRIB_MAX_STORED_MB = env.int("TOOLCRIB_MAX_STORED_MB", 10_000)
# The time and the memory that reading one document or image may take.
TOOLCRIB_EXTRACTION_SECONDS = env.float("TOOLCRIB_EXTRACTION_SECONDS", 30)
TOOLCRIB_EXTRACTION_MEGABYTES = env.int("TOOLCRIB_EXTRACTION_MEGABYTES", 1024)

# --- Models, and how long to wait for them ---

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

# --- Selection ---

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

# --- Where tools come from ---

# Comma-separated modules whose @tool functions are registered at each start.
TOOLCRIB_TOOL_MODULES = env.list("TOOLCRIB_TOOL_MODULES", default=[])
# Threads for each synchronous Python tool in each worker. Further calls wait their turn.
TOOLCRIB_THREADS_PER_TOOL = env.int("TOOLCRIB_THREADS_PER_TOOL", 8)
# How often each source is asked for its tools. 0 turns periodic syncs off.
TOOLCRIB_SYNC_MINUTES = env.float("TOOLCRIB_SYNC_MINUTES", 15)
# How long a source may take to list its tools.
TOOLCRIB_LISTING_SECONDS = env.float("TOOLCRIB_LISTING_SECONDS", 60)
# Bytes in an imported document.
TOOLCRIB_MAX_DOCUMENT_BYTES = env.int("TOOLCRIB_MAX_DOCUMENT_BYTES", 50_000_000)
# Characters that a document's YAML aliases, or all its tools' $refs, may expand to.
TOOLCRIB_MAX_EXPANDED_CHARACTERS = env.int("TOOLCRIB_MAX_EXPANDED_CHARACTERS", 100_000_000)
# Tools in one source.
TOOLCRIB_MAX_TOOLS_PER_SOURCE = env.int("TOOLCRIB_MAX_TOOLS_PER_SOURCE", 50_000)
# Estimated tokens above which the deepest parts of a schema are left out of what is sent.
TOOLCRIB_SCHEMA_TOKENS = env.int("TOOLCRIB_SCHEMA_TOKENS", 4_000)
# Bytes in one result, with its files.
TOOLCRIB_MAX_RESPONSE_BYTES = env.int("TOOLCRIB_MAX_RESPONSE_BYTES", 50_000_000)

# --- Stored credentials, and sessions with MCP servers ---

# Keys for stored credentials, comma-separated, newest first. Empty means a file in the home.
TOOLCRIB_ENCRYPTION_KEYS = env.list("TOOLCRIB_ENCRYPTION_KEYS", default=[])
# How long an unused MCP session stays open.
TOOLCRIB_MCP_IDLE_SECONDS = env.float("TOOLCRIB_MCP_IDLE_SECONDS", 600)
# MCP sessions that one worker keeps open. Each stdio session is a process.
TOOLCRIB_MCP_SESSIONS = env.int("TOOLCRIB_MCP_SESSIONS", 50)
# How long an MCP server may take to start, or to list its tools.
TOOLCRIB_MCP_START_SECONDS = env.float("TOOLCRIB_MCP_START_SECONDS", 45)
# Bytes in one answer from an MCP server.
TOOLCRIB_MCP_MAX_ANSWER_BYTES = env.int("TOOLCRIB_MCP_MAX_ANSWER_BYTES", 20_000_000)
# Prefer a client-id metadata document to registering. Services must be able to reach TOOLCRIB_URL.
TOOLCRIB_MCP_CLIENT_DOCUMENT = env.bool("TOOLCRIB_MCP_CLIENT_DOCUMENT", False)

if any(len(key.strip()) < 32 for key in TOOLCRIB_ENCRYPTION_KEYS):
    raise ImproperlyConfigured(
        "Each key in TOOLCRIB_ENCRYPTION_KEYS needs 32 characters or more. "
        "Make one with: openssl rand -hex 32"
    )

# --- The webhook that tells approvers of waiting calls ---

_SHORTEST_KEY = 24  # Bytes, as in the Standard Webhooks specification.

# Where to post. Unset, nothing is sent.
TOOLCRIB_APPROVAL_WEBHOOK_URL = env.address("TOOLCRIB_APPROVAL_WEBHOOK_URL", "https", "http")
# What signs each message: whsec_ and then the key in base64.
_secret = env.str("TOOLCRIB_APPROVAL_WEBHOOK_SECRET", "")
try:
    APPROVAL_WEBHOOK_KEY = base64.b64decode(_secret.removeprefix("whsec_"), validate=True)
except ValueError:
    APPROVAL_WEBHOOK_KEY = b""
if TOOLCRIB_APPROVAL_WEBHOOK_URL and len(APPROVAL_WEBHOOK_KEY) < _SHORTEST_KEY:
    raise ImproperlyConfigured(
        "TOOLCRIB_APPROVAL_WEBHOOK_SECRET must be set too, to whsec_ and at least "
        f"{_SHORTEST_KEY} bytes in base64. `echo whsec_$(openssl rand -base64 32)` prints one."
    )
