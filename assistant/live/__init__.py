"""Turns while they run: apart from any HTTP connection, and reachable from every worker."""
