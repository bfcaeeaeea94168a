"""What one call sends to prove who it is, and what must be kept out of the answer."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from tools.sources import NotConnected, SourceError

HIDDEN = "[redacted]"
SHORTEST_SECRET = 4

# Headers and variables also hold settings, such as a site's address, that results need to show.
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|cred|cookie|session|hook|dsn", re.I)
_SECRET_SHAPE = re.compile(r"://[^/\s]*:([^/\s]+)@|[A-Za-z0-9_+=-]{20}")


@dataclass(frozen=True, repr=False)
class Auth:
    headers: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)  # For a command on the host.
    secrets: tuple[str, ...] = ()
    identity: str = ""  # Changes when the credential is replaced, but not when a token is renewed.
    connect_url: str = ""  # Set if the credential is a user's own.
    discard_token: Callable[[], object] | None = None

    def redact(self, text: str) -> str:
        """Hide the credential from a service's answer, since some echo the request."""
        forms = {form for secret in self.secrets for form in _spellings(secret)}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, HIDDEN)
        return text

    def forget(self) -> bool:
        """Call after a 401. True if the next `auth_for` will try for a new token."""
        if self.discard_token:
            self.discard_token()
        return self.discard_token is not None

    def refusal(self) -> SourceError:
        """What to raise for a 401 that a new token can't cure."""
        if self.connect_url:
            message = "The service refused this user's credential. They need to connect again."
            return NotConnected(message, url=self.connect_url)
        if self.secrets:
            return SourceError("The service refused the source's credential (HTTP 401).")
        return SourceError("The service needs a credential (HTTP 401), and the source has none.")


def basic(name: str, password: str) -> str:
    return base64.b64encode(f"{name}:{password}".encode()).decode()


def secrets_among(pairs: Mapping[str, str]) -> Iterator[str]:
    for name, value in pairs.items():
        shape = _SECRET_SHAPE.search(value)
        if shape or _SECRET_NAME.search(name):
            yield value
            yield re.sub(r"(?i)\A(bearer|basic|token) +", "", value)
        if shape and shape[1]:
            yield shape[1]


def _spellings(secret: str) -> tuple[str, ...]:
    if len(secret) < SHORTEST_SECRET:
        return ()
    escaped = json.dumps(secret)[1:-1]
    return secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe="")
