"""Limits. Each default is well above real use."""

from assistant.site.environment import env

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
# Conversations untouched for this long are deleted. 0 keeps them for ever.
TOOLCRIB_RETENTION_DAYS = env.int("TOOLCRIB_RETENTION_DAYS", 0)
# How long a worker may be silent before its turns are reclaimed.
TOOLCRIB_LEASE_SECONDS = env.float("TOOLCRIB_LEASE_SECONDS", 20)
# How long a worker that is told to stop lets its turns finish.
TOOLCRIB_DRAIN_SECONDS = env.float("TOOLCRIB_DRAIN_SECONDS", 20)
