"""One module a format. Each has `extract(data)`, and leaves the parsing to a library."""
