"""The life of a tool call: parsing, approval, sending, its result and the log."""
