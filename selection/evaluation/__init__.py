"""Measuring a ranking on labelled requests."""
