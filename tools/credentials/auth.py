"""What one call sends to prove who it is, and what must be kept out of the answer."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from django.conf import settings

from tools.errors import NotConnected, SourceError

HIDDEN = "[redacted]"
SHORTEST_SECRET = 4

# Headers and variables also hold settings, such as a site's address, that results need to show.
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|cred|cookie|session|hook|dsn", re.I)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:]*:([^/\s]+)@")
_LONG_RUN = re.compile(r"[A-Za-z0-9_+=-]{20,}")
_WORDS = re.compile(r"[a-z]+([_-][a-z]+)+")
_SWITCHES = {"true", "false", "none", "null", "auto", "basic", "bearer", "oauth", "token"}


@dataclass(frozen=True, repr=False)
class AccessToken:
    value: str
    discard: Callable[[], object] | None = None  # If another can be had.
    account: object = None


@dataclass(frozen=True, repr=False)
class Auth:
    headers: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)  # For a command on the host.
    secrets: tuple[str, ...] = ()
    identity: object = None  # Changes when an admin edits the credential.
    account: object = None  # Changes when a user connects anew, but not when a token is renewed.
    connect_url: str = ""  # Set if the credential is a user's own.
    discard_token: Callable[[], object] | None = None

    @cached_property
    def _forms(self) -> list[str]:
        forms = {form for secret in self.secrets for form in _spellings(secret)}
        return sorted(forms, key=len, reverse=True)

    def redact(self, text: str) -> str:
        """Hide the credential from a service's answer, since some echo the request."""
        for form in self._forms:
            text = text.replace(form, HIDDEN)
        return text

    def redact_within(self, value: Any) -> Any:
        """The same for every string in a JSON value."""
        if not self.secrets:
            return value
        if isinstance(value, dict):
            return {key: self.redact_within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_within(item) for item in value]
        return self.redact(value) if isinstance(value, str) else value

    def forget(self) -> bool:
        """Call after a 401. True if the next `auth_for` will try for a new token."""
        if self.discard_token:
            self.discard_token()
        return self.discard_token is not None

    def refusal(self) -> SourceError:
        """What to raise for a 401 that a new token can't cure."""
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
    where = f"{settings.TOOLCRIB_URL}{url}"
    return NotConnected(f"Not run: {why}. They can connect their account at {where}", url=url)


def basic(name: str, password: str) -> str:
    return base64.b64encode(f"{name}:{password}".encode()).decode()


def bare(token: str) -> str:
    """Without the word that goes before it in a header, which people copy along with it."""
    return re.sub(r"(?i)\A(bearer|basic|token) +", "", token)


def secrets_among(pairs: Mapping[str, str]) -> Iterator[str]:
    for name, value in pairs.items():
        passwords = _PASSWORD_IN_URL.findall(value)
        looks_random = any(not _WORDS.fullmatch(run) for run in _LONG_RUN.findall(value))
        if passwords or looks_random or _is_named_secret(name, value):
            yield from (value, bare(value), *passwords)


def secrets_in(url: str) -> tuple[str, ...]:
    """Some services take their key only in the query, and repeat it in their links."""
    return tuple(v for name, v in parse_qsl(urlsplit(url).query) if _is_named_secret(name, v))


def _is_named_secret(name: str, value: str) -> bool:
    """USE_AUTH=true must not blot out every `true` in a result."""
    return bool(_SECRET_NAME.search(name)) and value.lower() not in _SWITCHES


def _spellings(secret: str) -> tuple[str, ...]:
    if len(secret) < SHORTEST_SECRET:
        return ()
    escaped = json.dumps(secret)[1:-1]
    return secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe="")
