"""Importing and syncing tools: from a document or a source's listing to rows in the registry."""
