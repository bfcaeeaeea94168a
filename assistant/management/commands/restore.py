from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from assistant.operations.backups import restore


class Command(BaseCommand):
    help = "Fill a new installation from a backup. It never overwrites data."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="made by `toolcrib backup`")

    def handle(self, *args: Any, file: Path, **options: Any) -> str:
        try:
            restore(backup=file)
        except OSError as error:
            raise CommandError(f"Could not restore {file}: {error}") from error
        return "Restored. Start Toolcrib with `toolcrib up`."
