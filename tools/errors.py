"""Why a request is refused, or a source can't be reached. Every message here is safe to show."""


class Refusal(Exception):
    """A request is refused before anything is done. `status` is the HTTP status that says so."""

    status = 400


class NotFound(Refusal):
    """The object doesn't exist, or is someone else's."""

    status = 404


class Conflict(Refusal):
    """The object is not in a state that allows the request."""

    status = 409


class OverLimit(Refusal):
    """The user has reached a limit, or used up a budget."""

    status = 429


class SourceError(Exception):
    """The request never reached the service. The message is safe to show to users and models.

    Any other exception from `run` means that it may have, so a write's outcome is unknown.
    """


class NotConnected(SourceError):
    """The user must first visit `url`: our page for their own credential, or a server's link."""

    def __init__(self, message: str, *, url: str) -> None:
        super().__init__(message)
        self.url = url


class Unanswered(Exception):
    """The request may have reached the service. The message is safe to show."""
