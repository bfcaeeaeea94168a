"""Settings for attachments."""
