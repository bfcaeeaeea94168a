from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import transaction

from assistant.configuration.site import export_site
from assistant.configuration.sources.listings import export_listings
from assistant.configuration.variables import Variables
from assistant.configuration.writing import to_yaml
from tools.encryption import UnusableSecret, check_keys
from tools.importing.endpoints import is_named_after_a_key
from tools.models import Source
from tools.registry.editing import lock_registry


class Command(BaseCommand):
    help = "Print the site's configuration as YAML, without secrets. `apply` reads it."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        about = "Write it here, with the tools of uploaded documents in a folder beside it."
        parser.add_argument("file", metavar="FILE", type=Path, nargs="?", help=about)

    def handle(self, *, file: Path | None, **options: Any) -> None:
        try:
            check_keys()  # Addresses and credentials would silently be left out.
        except UnusableSecret as error:
            raise CommandError(error) from None
        if named := [
            source.name for source in Source.objects.all() if is_named_after_a_key(source)
        ]:
            raise CommandError(
                "These sources' names seem to hold a key from their host name, and would be "
                f"printed. Rename them in the admin: {', '.join(f'{name[:4]}…' for name in named)}"
            )
        with transaction.atomic():
            lock_registry()  # So that no edit lands between two sections.
            variables = Variables()
            site, listings = export_site(variables), export_listings()
        needed = "".join(f"#   {name}\n" for name in sorted(variables.exported))
        heading = needed and f"# A new site needs these variables:\n{needed}"
        if file is None:
            self.stdout.write(
                heading + to_yaml(site | {"listings": listings} if listings else site)
            )
            return
        paths = {name: f"{file.stem}.tools/{name}.jsonl" for name in listings}
        for position, source in enumerate(site.get("sources", [])):
            if path := paths.get(source["name"]):
                first = {"name": source["name"], "kind": source["kind"], "listing": path}
                site["sources"][position] = first | source
        try:
            for name, path in paths.items():
                (file.parent / path).parent.mkdir(exist_ok=True)
                (file.parent / path).write_text(listings[name], encoding="utf-8")
            file.write_text(heading + to_yaml(site), encoding="utf-8")
        except OSError as error:
            raise CommandError(f"{error.filename} can't be written: {error.strerror}.") from None
