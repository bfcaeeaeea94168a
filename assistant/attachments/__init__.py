"""Files sent with a message: read and judged first, stored only if all of them can be used."""
