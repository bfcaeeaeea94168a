"""The admin pages of the registry. `assistant.admin` adds selection's part, and registers them."""
