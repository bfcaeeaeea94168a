"""Settings for sources."""
