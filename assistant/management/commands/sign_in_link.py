from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from assistant.accounts.links import invite, why_no_link
from tools.models import User


class Command(BaseCommand):
    help = "Print a fresh one-time link, with which a user signs in and may choose a new password."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **options: Any) -> str:
        user = User.objects.filter(username__iexact=name).first()
        if user is None:
            raise CommandError(f"There is no user named {name!r}.")
        if why := why_no_link(user):
            raise CommandError(f"A link would not work for {user}. {why}")
        return invite(user=user)
