"""Ranks tools for a dialogue, from an index in memory."""
