"""One call, from its draft through the gate to its result and the log."""
