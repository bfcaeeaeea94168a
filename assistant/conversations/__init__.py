"""Stored conversations: who may open one, and how it is shown, searched and exported."""
