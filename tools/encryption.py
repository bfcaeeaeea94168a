"""The site's encryption keys, and the model fields that are stored encrypted with them."""

import base64
import hashlib
import json
from functools import lru_cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from tools.db import ExactJSONField
from tools.errors import SourceError
from tools.text import compact

_LOST_KEY = (
    "The encryption key for stored credentials is missing. An admin must restore the key file or "
    "TOOLCRIB_ENCRYPTION_KEYS, or run `toolcrib rotate_keys` and enter the credentials again."
)
_TOKEN_START = "gAAAA"  # Of every Fernet token, and of no address or JSON text.


class UnusableSecret(SourceError):
    """Raised when a stored secret can't be decrypted, or was entered for another address."""


def encrypt(text: str) -> str:
    """Encrypt with the newest key. Raises UnusableSecret if the database's own key is missing."""
    return _checked_cipher(_keys()).encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    """Decrypt with whichever key fits. Raises UnusableSecret if none does."""
    try:
        return _cipher(_keys()).decrypt(token).decode()
    except InvalidToken:
        raise UnusableSecret(
            "The stored credential can't be decrypted with the present keys. "
            "An admin must restore its key or enter it again."
        ) from None


def check_keys() -> None:
    """Raise UnusableSecret unless this process has the key that the database is encrypted with.

    A new database records the first key that it meets.
    """
    held = [_fingerprint(key) for key in _keys()]
    if _fingerprints().get_or_create(pk=1, defaults={"digest": held[0]})[0].digest not in held:
        raise UnusableSecret(_LOST_KEY)


def validate_keys() -> None:
    """Raise `ValidationError` if the database's encryption key is missing. For `Model.clean`."""
    try:
        check_keys()
    except UnusableSecret as error:
        raise ValidationError(str(error)) from None


def adopt_newest_key() -> None:
    """Record the newest key as the one that the database is encrypted with."""
    _fingerprints().update_or_create(pk=1, defaults={"digest": _fingerprint(_keys()[0])})


class Undecryptable:
    """An empty placeholder for a stored value that no key decrypts. Saving keeps the original."""

    token: str


class _UndecryptableText(Undecryptable, str):
    pass


class _UndecryptableDict(Undecryptable, dict[str, Any]):
    pass


def require_decrypted(*values: object) -> None:
    """Raise UnusableSecret if any of these values of encrypted fields could not be decrypted."""
    if any(isinstance(value, Undecryptable) for value in values):
        raise UnusableSecret(
            "Its address or settings can't be decrypted with the present keys. An admin must "
            "restore the key and restart, or run `toolcrib rotate_keys` and enter them again."
        )


class EncryptedCharField(models.CharField):
    """A text field that is stored encrypted, unless it is empty. Queries can't filter by it."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_lookup(self, lookup_name: str) -> None:
        return None

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return _from_token(value, _UndecryptableText) if _is_token(value) else value

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        return _to_token(value)


class EncryptedJSONField(ExactJSONField):
    """A JSON field that is stored encrypted, unless it is empty. Queries can't filter by it.

    With `only`, just the object under that key is encrypted, and the rest outlasts a lost key.
    """

    def __init__(self, *args: Any, only: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.only = only

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        return name, path, args, kwargs | ({"only": self.only} if self.only else {})

    def get_lookup(self, lookup_name: str) -> None:
        return None

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        if _is_token(value):
            return _from_token(value, _UndecryptableDict)
        value = super().from_db_value(value, expression, connection)
        if self.only and value and _is_token(value.get(self.only)):
            value[self.only] = _from_token(value[self.only], _UndecryptableDict)
        return value

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        if self.only is None:
            return _to_token(value) or "{}"
        if self.only in value:
            value = value | {self.only: _to_token(value[self.only])}
        return super().get_db_prep_value(value, connection, prepared)


def _is_token(stored: object) -> bool:
    return isinstance(stored, str) and stored.startswith(_TOKEN_START)


def _to_token(value: Any) -> Any:
    """Encrypt a value as JSON for storage. An empty value is left unencrypted."""
    if value:
        return encrypt(compact(value, ascii_only=True))
    return value.token if isinstance(value, Undecryptable) else value


def _from_token(token: str, stand_in: type[Undecryptable]) -> Any:
    try:
        return json.loads(decrypt(token))
    except UnusableSecret:
        value = stand_in()
        value.token = token
        return value


def _keys() -> tuple[bytes, ...]:
    """Load the encryption keys, newest first, from the setting or the key file. Never cached."""
    try:
        keys = settings.TOOLCRIB_ENCRYPTION_KEYS or settings.ENCRYPTION_KEY_FILE.read_text().split()
    except OSError:
        keys = []
    if not keys:
        raise UnusableSecret(_LOST_KEY)
    return tuple(hashlib.sha256(key.strip().encode()).digest() for key in keys)


def _fingerprint(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _fingerprints() -> Any:
    return apps.get_model("tools", "KeyFingerprint").objects  # The models import this module.


@lru_cache(maxsize=1)
def _cipher(keys: tuple[bytes, ...]) -> MultiFernet:
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


@lru_cache(maxsize=1)
def _checked_cipher(keys: tuple[bytes, ...]) -> MultiFernet:
    """Return the cipher for these keys, having checked once that they match the database."""
    check_keys()
    return _cipher(keys)
