"""Moving every stored secret to the newest key."""

from typing import Any, NamedTuple

from cryptography.fernet import InvalidToken
from django.db.models import Manager

from tools.credentials.vault import adopt_newest_key, reseal
from tools.models import Credential, KeyFingerprint, PersonalSecret, Source


class Rotated(NamedTuple):
    moved: int
    unreadable: int


def has_had_a_key() -> bool:
    """Whether this database has met a key. Secrets from before fingerprints were kept count too."""
    evidence = (
        KeyFingerprint.objects,
        Credential.objects.exclude(sealed=""),
        PersonalSecret.objects,
    )
    return any(rows.exists() for rows in evidence)


def reseal_all() -> Rotated:
    """Safe while serving, and to repeat. A secret that no key opens is left as it is."""
    adopt_newest_key()
    moved = unreadable = 0
    columns: list[tuple[Manager[Any], str]] = [
        (Credential.objects, "sealed"),
        (PersonalSecret.objects, "sealed"),
        (Source.objects, "sealed_document_keys"),
    ]
    for rows, column in columns:
        for pk, sealed in rows.exclude(**{column: ""}).values_list("pk", column).iterator():
            try:
                # A row that a worker has written meanwhile has the newest key already.
                moved += rows.filter(pk=pk, **{column: sealed}).update(**{column: reseal(sealed)})
            except InvalidToken:
                unreadable += 1
    return Rotated(moved, unreadable)
