"""Limits on attached files."""

from assistant.site.environment import env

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
