"""The chat page, and what the server renders for it."""
