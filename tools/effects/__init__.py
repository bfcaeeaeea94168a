"""Working out what a write will do: the record that it touches, and where its values came from."""
