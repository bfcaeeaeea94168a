"""Settings for selection."""
