"""Choosing which of a user's permitted tools the model reads."""
