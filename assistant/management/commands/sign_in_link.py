from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from assistant.accounts.links import invite
from tools.models import User


class Command(BaseCommand):
    help = "Print a fresh one-time link, with which a user signs in and may choose a new password."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **options: Any) -> str:
        user = User.objects.filter(username__iexact=name, is_active=True).first()
        if user is None:
            raise CommandError(f"There is no active user named {name!r}.")
        return invite(user=user)
