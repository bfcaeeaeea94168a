from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from selection.embedding import ModelUnavailable
from selection.evaluation.cases import of_known_tools, read_cases
from selection.examples import add_examples
from selection.json_lines import BadFile
from selection.refresh import embed_pending
from tools.models import Tool


class Command(BaseCommand):
    help = "Add example requests to tools, and return once they count."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help='JSON lines with "messages" and "expected"')

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        ids = dict(Tool.objects.values_list("name", "pk"))
        try:
            cases = of_known_tools(read_cases(file), ids, warn=self.stderr.write)
            requests = [
                (ids[name], case.dialogue[-1].text) for case in cases for name in case.expected
            ]
            added = add_examples(requests=requests)
            self.stdout.write(f"Examples added: {added}. Already there: {len(requests) - added}.")
            embed_pending()
        except (BadFile, ModelUnavailable) as error:
            raise CommandError(error) from None
