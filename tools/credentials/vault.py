"""Encrypting a secret together with the place that it may be sent to, and changing the key."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from tools.encryption import (
    EncryptedCharField,
    EncryptedJSONField,
    Undecryptable,
    UnusableSecret,
    check_keys,
    decrypt,
    encrypt,
)
from tools.models import KeyFingerprint

__all__ = ["UnusableSecret", "encrypt_all", "has_had_a_key", "seal", "unseal"]


class Encrypted(NamedTuple):
    """How many stored values are now under the newest key, and how many no key decrypts."""

    moved: int
    unreadable: int


def seal(value: Any, *, audience: str) -> str:
    """Encrypt a JSON value so that only `unseal` with the same audience returns it."""
    check_keys()
    return encrypt(json.dumps([audience, value]))


def unseal(sealed: str, *, audience: str) -> Any:
    """Decrypt a value from `seal`. Raises UnusableSecret for another audience or a missing key."""
    sealed_for, value = json.loads(decrypt(sealed))
    if sealed_for != audience:
        raise UnusableSecret(
            "The stored credential was entered for another address, so it was not sent. "
            "An admin must enter it again."
        )
    return value


def has_had_a_key() -> bool:
    """Whether this database has ever been used with an encryption key."""
    sealed = (rows for rows, name in _columns() if name.startswith("sealed"))
    return KeyFingerprint.objects.exists() or any(rows.exists() for rows in sealed)


def encrypt_all() -> Encrypted:
    """Encrypt every secret and encrypted field anew, with the newest key.

    Safe while serving, and to repeat. A value that no key decrypts is left as it is.
    """
    moved = unreadable = 0
    for rows, name in _columns():
        for pk, stored, value in rows.values_list("pk", "stored", name).iterator():
            try:
                value = encrypt(decrypt(value)) if name.startswith("sealed") else value
            except UnusableSecret:
                value = Undecryptable()
            parts = value.values() if isinstance(value, dict) else ()
            if any(isinstance(each, Undecryptable) for each in (value, *parts)):
                unreadable += not hasattr(rows.model, "history_id")  # Nobody can enter it again.
            else:  # A row that a worker has written meanwhile has the newest key already.
                moved += rows.filter(pk=pk, stored=stored).update(**{name: value})
    return Encrypted(moved, unreadable)


def _columns() -> Iterator[tuple[QuerySet[Any], str]]:
    """Yield the non-empty rows and the name of each column that is stored encrypted."""
    for model in apps.get_models():
        for field in model._meta.fields:
            is_encrypted = isinstance(field, EncryptedCharField | EncryptedJSONField)
            if is_encrypted or field.name.startswith("sealed"):
                rows = model._default_manager.annotate(
                    stored=Cast(field.name, TextField())
                ).order_by()
                if only := getattr(field, "only", None):
                    rows = rows.filter(stored__contains=f'"{only}":')
                yield rows.exclude(stored__in=["", "{}"]), field.name
