from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from selection.embedding import ModelUnavailable
from selection.json_lines import BadFile, first_ten, read_lines
from selection.profiles import ProfileData, save_profiles
from selection.refresh import embed_pending


class Command(BaseCommand):
    help = "Store tools' profiles from a file, and return once they count."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="JSON lines with tool, use, requests and needs")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            saved = save_profiles(profile for _, profile in read_lines(file, ProfileData))
        except BadFile as error:
            raise CommandError(error) from None
        if not saved.stored and not saved.kept:
            raise CommandError(f"Every line names an unknown tool: {first_ten(saved.unknown)}.")
        if saved.unknown:
            self.stderr.write(f"Skipped {len(saved.unknown)} unknown: {first_ten(saved.unknown)}.")
        if saved.kept:
            self.stderr.write(
                f"Kept {len(saved.kept)} that an admin edited: {first_ten(saved.kept)}. "
                'A line with "edited": true replaces one.'
            )
        self.stdout.write(f"Profiles stored: {len(saved.stored)}.")
        try:
            embed_pending()
        except ModelUnavailable as error:
            raise CommandError(f"They will count once they can be embedded. {error}") from None
