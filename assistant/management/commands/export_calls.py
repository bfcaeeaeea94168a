from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from tools.calls.log import as_json_lines, search
from tools.models import Call


class Command(BaseCommand):
    help = "Print the call log as JSON lines, the newest first."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        about = "As in the admin: words, index=12, user:NAME, approver:NAME or tool:NAME."
        parser.add_argument("terms", metavar="SEARCH", nargs="*", help=about)

    def handle(self, *, terms: list[str], **options: Any) -> None:
        for line in as_json_lines(search(Call.objects.all(), " ".join(terms))):
            self.stdout.write(line)
