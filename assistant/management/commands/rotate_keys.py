from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from assistant.operations.preparation import add_key
from tools.credentials.vault import encrypt_all
from tools.encryption import adopt_newest_key


class Command(BaseCommand):
    help = (
        "Encrypt every credential and address with a new key, or with the first of "
        "TOOLCRIB_ENCRYPTION_KEYS if that is set. Safe while serving."
    )

    def handle(self, *args: Any, **options: Any) -> None:
        where = "TOOLCRIB_ENCRYPTION_KEYS"
        if not settings.TOOLCRIB_ENCRYPTION_KEYS:
            where = str(settings.ENCRYPTION_KEY_FILE)
            add_key()
        adopt_newest_key()
        moved, unreadable = encrypt_all()
        self.stdout.write(f"Secrets now under the first key in {where}: {moved}.")
        if unreadable:
            raise CommandError(
                f"Secrets that no key there opens: {unreadable}. "
                "Add their key after the others and run this again, or enter them again."
            )
        self.stdout.write("The other keys there are needed only to read older backups.")
