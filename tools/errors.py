"""The exceptions for refused requests and failed sources. Their messages are safe to show."""


class Refusal(Exception):
    """Base class for refusing a request before anything is done. `status` is its HTTP status."""

    status = 400


class NotFound(Refusal):
    """Raised when an object doesn't exist, or belongs to someone else."""

    status = 404


class Conflict(Refusal):
    """Raised when an object's state doesn't allow the request."""

    status = 409


class OverLimit(Refusal):
    """Raised when a user has reached a limit, or used up a budget."""

    status = 429


class SourceError(Exception):
    """Raised when a source can't be used, and no call has reached its service.

    Any other exception from `run` means that it may have, so a write's outcome is unknown.
    """


class NotConnected(SourceError):
    """Raised when a user must first visit `url`, such as to connect their own account."""

    def __init__(self, message: str, *, url: str) -> None:
        super().__init__(message)
        self.url = url


class Unanswered(Exception):
    """Raised when a call may have reached its service, but no answer came back."""
