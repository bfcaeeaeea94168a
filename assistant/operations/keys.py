"""Making the keys for stored credentials. Only a first start or a rotation ever makes one."""

import logging
import secrets

from django.conf import settings
from filelock import FileLock

from assistant.embedded.home import write_private
from tools.credentials import vault
from tools.encryption import UnusableSecret, check_keys

logger = logging.getLogger(__name__)


def prepare_keys() -> None:
    """At each start: make the first key, or say that the database's key is missing."""
    from_file = not settings.TOOLCRIB_ENCRYPTION_KEYS
    if from_file and not settings.ENCRYPTION_KEY_FILE.exists() and not vault.has_had_a_key():
        add_key()
        vault.encrypt_all()  # What an upgrade without a key had to leave in clear.
    try:
        check_keys()
    except UnusableSecret as error:
        logger.error("%s", error)


def add_key() -> None:
    """Put a new key at the top of the key file."""
    file = settings.ENCRYPTION_KEY_FILE
    settings.TOOLCRIB_HOME.folder()
    with FileLock(f"{file}.lock"):
        older = file.read_text() if file.exists() else ""
        write_private(file, f"{secrets.token_hex(32)}\n{older}")
