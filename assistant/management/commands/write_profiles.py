from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from assistant.profiles import writer
from assistant.profiles.status import status_of
from selection.embedding import ModelUnavailable
from selection.refresh import embed_pending
from tools.models import Source


class Command(BaseCommand):
    help = "Have a model write the profiles that tools lack. Run it again to go on after a failure."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--source", metavar="NAME", help="Only this source's tools.")
        add("--again", action="store_true", help="Also rewrite those that no admin has edited.")

    def handle(self, *, source: str | None, again: bool, **_: Any) -> None:
        sources = Source.objects.filter(name=source) if source else Source.objects.all()
        if source and not sources:
            raise CommandError(f"There is no source named {source}.")
        try:
            model = writer.profile_model()
            with writer.writing_lock(wait=True):
                for each in sources:
                    writer.start(each, again=again)
                    try:
                        writer.write_profiles(each, model, progress=self._show_progress)
                    finally:
                        self.stdout.write(f"{each.name}: {status_of(each)}")
            embed_pending()
        except (writer.WritingFailed, ModelUnavailable) as error:
            raise CommandError(error) from None
        if left := writer.unprofiled().filter(source__in=sources).count():
            raise CommandError(f"Tools with no valid profile: {left:,}. Run this again to retry.")

    def _show_progress(self, left: int) -> None:
        if left and self.stdout.isatty():
            self.stdout.write(f"{left:,} to go")
