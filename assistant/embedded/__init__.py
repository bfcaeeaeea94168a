"""What `toolcrib up` installs and supervises. Importing it does not load Django."""
