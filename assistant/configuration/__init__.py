"""A site's configuration as one YAML file: `toolcrib export` writes it, and `apply` reads it."""
