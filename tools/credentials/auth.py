"""The credentials that one request sends, and redacting them from its answer."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from django.conf import settings

from tools.credentials.recognition import PASSWORD_IN_URL, is_secret
from tools.errors import NotConnected, SourceError

HIDDEN = "[redacted]"
SHORTEST_SECRET = 4

# Not inside a longer word or number. An escape such as %3D or \n ends in a letter but is no word.
_WORD_START = r"(?:(?<![A-Za-z0-9])(?<!\d\.)|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u\w{4}))"
_WORD_END = r"(?![A-Za-z0-9]|\.\d)"


@dataclass(frozen=True, repr=False)
class AccessToken:
    """A value to authenticate with. `discard` is set if a new one can be fetched in its place."""

    value: str
    discard: Callable[[], object] | None = None
    account: object = None


@dataclass(frozen=True, repr=False)
class Auth:
    """What to add to one request to authenticate it, and the secrets to hide in its answer."""

    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)  # As `with_keys` takes them.
    environment: Mapping[str, str] = field(default_factory=dict)  # For a command on the host.
    secrets: tuple[str, ...] = ()
    identity: object = None  # Changes when an admin edits the credential.
    account: object = None  # Changes when a user connects anew, but not when a token is renewed.
    connect_url: str = ""  # Set if the credential is a user's own.
    discard_token: Callable[[], object] | None = None

    @cached_property
    def _patterns(self) -> list[tuple[str, str]]:
        """Each encoded form of each secret with its regex, the longest first."""
        forms = {form for secret in self.secrets for form in _spellings(secret)}
        return [(form, _pattern(form)) for form in sorted(forms, key=len, reverse=True)]

    def redact(self, text: str) -> str:
        """Mask the credential's secrets in a text, since some services echo the request."""
        for form, pattern in self._patterns:
            if form in text:
                text = re.sub(pattern, HIDDEN, text)
        return text

    def is_in(self, data: bytes) -> bool:
        """Whether the bytes contain a secret. For files, which redacting would damage."""
        text = data.decode("latin-1") if self.secrets else ""
        return self.redact(text) != text

    def redact_within(self, value: Any) -> Any:
        """Redact every string in a JSON value."""
        if not self.secrets:
            return value
        if isinstance(value, dict):
            return {key: self.redact_within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_within(item) for item in value]
        return self.redact(value) if isinstance(value, str) else value

    def forget(self) -> bool:
        """Discard the access token after a 401. Returns whether a new one can be fetched."""
        if self.discard_token:
            self.discard_token()
        return self.discard_token is not None

    def refusal(self) -> SourceError:
        """The error to raise when the service answers 401 and no new token will help."""
        if self.connect_url and self.account is None:
            return NotConnected(
                "The service lists its tools only to someone who is signed in. An admin must "
                f"connect their account at {settings.TOOLCRIB_URL}{self.connect_url}, then sync.",
                url=self.connect_url,
            )
        if self.connect_url:
            return not_connected("the service refused this user's credential", self.connect_url)
        if self.secrets:
            return SourceError("The service refused the source's credential (HTTP 401).")
        return SourceError("The service needs a credential (HTTP 401), and the source has none.")


def not_connected(why: str, url: str) -> NotConnected:
    """The error for a call that can't run until its user connects their account at `url`."""
    where = f"{settings.TOOLCRIB_URL}{url}"
    return NotConnected(f"Not run: {why}. They can connect their account at {where}", url=url)


def basic(name: str, password: str) -> str:
    """Encode a user name and password for HTTP Basic authentication."""
    return base64.b64encode(f"{name}:{password}".encode()).decode()


def bare(token: str) -> str:
    """The token without a leading "Bearer", "Basic" or "token", which people copy along with it."""
    return re.sub(r"(?i)\A(bearer|basic|token) +", "", token)


def secrets_among(pairs: Mapping[str, str]) -> Iterator[str]:
    """Yield the values to redact, from headers, variables and `?name` query keys."""
    for name, value in pairs.items():
        if name.startswith("?") or is_secret(name, value):
            yield from (value, bare(value), *PASSWORD_IN_URL.findall(value))


def _pattern(secret: str) -> str:
    """A pattern that finds the secret. A PIN or a plain word matches only where it stands alone.

    Those also turn up by chance inside other values, which must stay whole.
    """
    is_ordinary = len(secret) < 16 and (secret.isdigit() or secret.isalpha())
    return _WORD_START + re.escape(secret) + _WORD_END if is_ordinary else re.escape(secret)


def _spellings(secret: str) -> tuple[str, ...]:
    """The secret as it may be echoed: plain, JSON-escaped and URL-encoded."""
    if len(secret) < SHORTEST_SECRET:
        return ()
    escaped = json.dumps(secret)[1:-1]
    return secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe=""), quote_plus(secret)
