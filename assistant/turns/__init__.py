"""One turn, from the request that starts it to its last event."""
