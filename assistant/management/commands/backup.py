from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from assistant.operations.backups import back_up


class Command(BaseCommand):
    help = "Write the database, stored files and keys to one file. Toolcrib may keep running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", nargs="?", type=Path, help="default: toolcrib-DATE-TIME.zip")

    def handle(self, *args: Any, file: Path | None, **options: Any) -> str:
        file = file or Path(f"toolcrib-{timezone.now():%Y%m%d-%H%M%S}.zip")
        try:
            lost = back_up(to=file)
        except OSError as error:
            raise CommandError(f"Could not write {file}: {error}") from error
        if lost:
            self.stderr.write(
                f"Stored files that are missing, and so not in the backup: {len(lost):,}, "
                f"such as {min(lost)}. Check TOOLCRIB_MEDIA_ROOT."
            )
        return f"Wrote {file}. It holds every conversation and the keys, so keep it private."
