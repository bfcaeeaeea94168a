"""The admin pages of users, groups and tokens."""
