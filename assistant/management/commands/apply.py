from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from assistant.configuration.reading import ConfigurationFile, InvalidFile
from assistant.configuration.site import apply_file
from selection.embedding import ModelUnavailable
from selection.refresh import embed_pending


class Command(BaseCommand):
    help = "Create or update what a YAML file names. All of it is applied, or nothing."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument("--dry-run", action="store_true", help="Only show what would change.")

    def handle(self, *, file: Path, dry_run: bool, **options: Any) -> None:
        try:
            changes, notes = apply_file(ConfigurationFile(file), dry_run=dry_run)
        except InvalidFile as error:
            raise CommandError(f"Nothing was changed.\n{error}") from None
        for line in (*changes, *notes):
            self.stdout.write(line)
        if not changes:
            self.stdout.write("Nothing to change.")
        elif dry_run:
            self.stdout.write("Nothing was changed: this is a dry run.")
        else:
            try:
                embed_pending()
            except ModelUnavailable as error:
                self.stderr.write(f"Tools rank by keywords until they can be embedded. {error}")
            self.stdout.write("Applied.")
