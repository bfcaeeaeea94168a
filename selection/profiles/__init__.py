"""Profiles: how people ask for each tool, how often, and what must be called first."""
