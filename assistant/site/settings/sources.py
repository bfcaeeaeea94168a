"""Where tools come from."""

from assistant.site.environment import env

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
