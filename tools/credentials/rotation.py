"""Moving every stored secret to the newest key."""

from typing import Any, NamedTuple

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.db.models import QuerySet

from tools.credentials.vault import adopt_newest_key, reseal
from tools.models import KeyFingerprint


class Rotated(NamedTuple):
    moved: int
    unreadable: int


def has_had_a_key() -> bool:
    """Whether this database has met a key. Secrets from before fingerprints were kept count too."""
    return KeyFingerprint.objects.exists() or any(rows.exists() for rows, _ in _secrets())


def _secrets() -> list[tuple[QuerySet[Any], str]]:
    """The rows and columns that hold secrets. In every app, their names begin with `sealed`."""
    models: list[Any] = apps.get_models()
    return [
        (model.objects.exclude(**{field.name: ""}), field.name)
        for model in models
        for field in model._meta.fields
        if field.name.startswith("sealed")
    ]


def reseal_all() -> Rotated:
    """Safe while serving, and to repeat. A secret that no key opens is left as it is."""
    adopt_newest_key()
    moved = unreadable = 0
    for rows, column in _secrets():
        for pk, sealed in rows.values_list("pk", column).iterator():
            try:
                # A row that a worker has written meanwhile has the newest key already.
                moved += rows.filter(pk=pk, **{column: sealed}).update(**{column: reseal(sealed)})
            except InvalidToken:
                unreadable += 1
    return Rotated(moved, unreadable)
