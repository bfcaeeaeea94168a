"""The secrets that an admin enters for a source."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from tools.credentials.recognition import split_keys
from tools.credentials.vault import UnusableSecret, seal, unseal
from tools.errors import SourceError
from tools.models import Credential, Source

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE_NAME = re.compile(r"[^\s=\0]+")


@dataclass(frozen=True, repr=False)
class Secrets:
    secret: str = ""  # The token, header value, password or client secret.
    extras: Mapping[str, str] = field(default_factory=dict)  # Headers and ?keys, or variables.
    # Stored with the secrets so that, like them, users' tokens for it go to no other address.
    token_audience: str = ""


def origin(url: str) -> str:
    """The scheme, host and port of a URL, in lower case."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def audience(credential: Credential) -> str:
    """The addresses that a credential's secrets are tied to: its source's and its OAuth URL."""
    return f"{origin(credential.source.url)} {credential.oauth_url}"


def read_secrets(credential: Credential) -> Secrets:
    """Decrypt the secrets. Raises UnusableSecret if the key is missing or the address is new."""
    if not credential.sealed:
        return Secrets()
    return Secrets(**unseal(credential.sealed, audience=audience(credential)))


def usable_secrets(credential: Credential) -> Secrets:
    """Decrypt the credential's secrets. They are empty if its key is missing or address changed."""
    try:
        return read_secrets(credential)
    except UnusableSecret:
        return Secrets()


def set_secrets(credential: Credential, secrets: Secrets) -> None:
    """Encrypt the secrets on the credential, for its present address. The caller saves."""
    value = vars(secrets) | {"extras": dict(secrets.extras)}
    sealed = seal(value, audience=audience(credential))  # Refuses while the key is missing.
    credential.revision += secrets != usable_secrets(credential)
    credential.sealed = sealed if any(value.values()) else ""


def check_move(source: Source, url: str, *, given: Iterable[str] = ()) -> None:
    """Raise SourceError if moving the source to `url` would leave stored secrets unusable.

    `given` names the headers or variables that the import supplies anew.
    """
    credential = Credential.objects.filter(source__pk=source.pk).first()
    if credential is None or origin(url) == origin(source.url):
        return
    stored = usable_secrets(credential)
    if (
        stored.secret
        or stored.token_audience
        or stored.extras.keys() - {*given, *split_keys(url)[1]}
    ):
        raise SourceError(
            f"The credential of {source} was entered for another address, and is sent nowhere "
            "else. Change the URL on the source's page in the admin, and enter it again there."
        )


def attach_extras(source: Source, extras: Mapping[str, str]) -> Credential:
    """Put these headers or variables on a source's credential, and return it unsaved."""
    credential = getattr(source, "credential", None) or Credential(source=source)
    if extras:
        set_secrets(credential, replace(usable_secrets(credential), extras=extras))
    return credential


def validate_pair(name: str, value: str, *, as_header: bool) -> None:
    """Raise ValidationError for an invalid header or variable, without quoting it."""
    as_header = as_header and not re.fullmatch(r"\?.+", name)  # A query can carry any text.
    if as_header and not _HEADER_NAME.fullmatch(name):
        raise ValidationError("A header's name has only letters, digits and dashes.")
    if as_header and not (value.isascii() and value.isprintable()):
        raise ValidationError("This goes in a header, so it must be one line of plain ASCII.")
    if not _VARIABLE_NAME.fullmatch(name) or not re.fullmatch(r"[^\0\ud800-\udfff]*", value):
        raise ValidationError("An environment variable has a name without spaces, and plain text.")
