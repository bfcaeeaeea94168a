class SetupError(Exception):
    """Something the operator can fix. The message is one line and names the fix."""
