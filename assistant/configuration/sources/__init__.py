"""The `sources` section: where each source is, its secrets, its tools and who may use them."""
