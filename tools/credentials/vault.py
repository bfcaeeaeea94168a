"""Encryption at rest. Each secret is sealed together with the place that it may be sent to."""

import base64
import hashlib
import json
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from tools.errors import SourceError
from tools.models import KeyFingerprint

_LOST_KEY = (
    "The encryption key for stored credentials is missing. An admin must restore the key file or "
    "TOOLCRIB_ENCRYPTION_KEYS, or run `toolcrib rotate_keys` and enter the credentials again."
)


class UnusableSecret(SourceError):
    """A stored secret can't be opened, or not for this address."""


def seal(value: Any, *, audience: str) -> str:
    check_keys()
    return _cipher().encrypt(json.dumps([audience, value]).encode()).decode()


def unseal(sealed: str, *, audience: str) -> Any:
    try:
        sealed_for, value = json.loads(_cipher().decrypt(sealed))
    except InvalidToken:
        raise UnusableSecret(
            "The stored credential can't be decrypted with the present keys. "
            "An admin must restore its key or enter it again."
        ) from None
    if sealed_for != audience:
        raise UnusableSecret(
            "The stored credential was entered for another address, so it was not sent. "
            "An admin must enter it again."
        )
    return value


def reseal(sealed: str) -> str:
    """The same secret under the newest key."""
    return _cipher().rotate(sealed).decode()


def check_keys() -> None:
    """Refuse keys that lack the database's own. The first key that a database meets becomes it."""
    held = [_fingerprint(key) for key in _keys()]
    known, _ = KeyFingerprint.objects.get_or_create(pk=1, defaults={"digest": held[0]})
    if known.digest not in held:
        raise UnusableSecret(_LOST_KEY)


def adopt_newest_key() -> None:
    KeyFingerprint(pk=1, digest=_fingerprint(_keys()[0])).save()


def _keys() -> list[bytes]:
    """Newest first. The file is read each time, so that running workers follow a rotation."""
    try:
        keys = settings.TOOLCRIB_ENCRYPTION_KEYS or settings.ENCRYPTION_KEY_FILE.read_text().split()
    except OSError:
        keys = []
    if not keys:
        raise UnusableSecret(_LOST_KEY)
    return [hashlib.sha256(key.strip().encode()).digest() for key in keys]


def _fingerprint(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _cipher() -> MultiFernet:
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in _keys()])
