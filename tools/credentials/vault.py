"""Encryption at rest. Each secret is sealed together with the place that it may be sent to."""

import base64
import hashlib
import json
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from tools.errors import SourceError


class UnusableSecret(SourceError):
    """A stored secret can't be opened, or not for this address."""


def seal(value: Any, *, audience: str) -> str:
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


def _cipher() -> MultiFernet:
    # The file is read each time, so that running workers follow a rotation.
    keys = settings.TOOLCRIB_ENCRYPTION_KEYS or settings.ENCRYPTION_KEY_FILE.read_text().split()
    digests = (hashlib.sha256(key.strip().encode()).digest() for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])
