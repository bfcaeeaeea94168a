"""Read-only snapshots of conversations, for colleagues."""
