"""A turn's events on their way to clients, in memory and through Redis."""
