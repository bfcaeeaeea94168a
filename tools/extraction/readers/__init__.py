"""One reader for each file format. Each has `extract(data)`, and a library does the parsing."""
