"""Settings for accounts."""
