"""Settings for operations."""
