"""The admin pages of the registry."""
