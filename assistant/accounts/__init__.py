"""Who people are: users, signing in, and API tokens."""
