from typing import Any

from django.core.management.base import BaseCommand

from assistant.configuration.site import export_site
from assistant.configuration.writing import to_yaml


class Command(BaseCommand):
    help = "Print the site's configuration as YAML, without secrets. `apply` reads it."

    def handle(self, **options: Any) -> None:
        self.stdout.write(to_yaml(export_site()))
