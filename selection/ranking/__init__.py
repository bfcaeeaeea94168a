"""Scoring tools against a dialogue, from an index in memory."""
