"""How reaching a source can fail. Every message here is safe to show."""


class SourceError(Exception):
    """The request never reached the service. The message is safe to show to users and models.

    Any other exception from `run` means that it may have, so a write's outcome is unknown.
    """


class NotConnected(SourceError):
    """The source needs this user's own credential, which they can give at `url`."""

    def __init__(self, message: str, *, url: str) -> None:
        super().__init__(message)
        self.url = url


class Unanswered(Exception):
    """The request may have reached the service. The message is safe to show."""
