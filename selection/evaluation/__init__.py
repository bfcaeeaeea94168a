"""Measures selection's accuracy on labelled requests."""
