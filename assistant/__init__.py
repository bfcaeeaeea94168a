"""The web application: conversations, turns, models, accounts and operations."""
