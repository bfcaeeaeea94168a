"""Stored credentials, and sessions with MCP servers."""

from django.core.exceptions import ImproperlyConfigured

from assistant.embedded.home import Home
from assistant.site.environment import env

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

ENCRYPTION_KEY_FILE = Home.from_environment().path / "encryption_keys"
