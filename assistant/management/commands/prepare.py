from typing import Any

from django.core.management.base import BaseCommand

from assistant.operations.preparation import prepare


class Command(BaseCommand):
    help = "Check the settings, migrate, and create what a first start needs. `up` runs it."

    def handle(self, *args: Any, **options: Any) -> str:
        return prepare()
