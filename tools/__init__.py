"""The registry, and all that happens between a finished call and its result."""
