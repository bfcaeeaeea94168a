"""The page where users connect their own accounts to sources."""
