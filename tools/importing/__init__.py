"""From a document or a source's listing to rows in the registry: read, preview, apply, sync."""
