"""Settings for providers."""
