"""Asking a model for one reply, whichever provider serves it."""
