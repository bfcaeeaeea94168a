"""What `toolcrib up` installs and supervises. Nothing here imports Django."""
