"""The HTTP API. Views check the request's shape and call a named function; no rule lives here."""
