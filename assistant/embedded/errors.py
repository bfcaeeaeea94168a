class SetupError(Exception):
    """An error that the operator can fix. The message is one line and names the fix."""
