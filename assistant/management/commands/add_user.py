from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from assistant.accounts.links import invite
from assistant.accounts.tokens import create_token
from assistant.accounts.users import add_user


class Command(BaseCommand):
    help = "Create a user. Prints a one-time sign-in link, then an API token."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument(
            "--group", action="append", default=[], help="Created if missing. May be repeated."
        )
        parser.add_argument("--admin", action="store_true", help="Make the user a superuser.")

    def handle(self, *, name: str, group: list[str], admin: bool, **options: Any) -> str:
        try:
            user = add_user(name=name, groups=group, admin=admin)
        except ValidationError as error:
            raise CommandError(f"Cannot add {name!r}. {' '.join(error.messages)}") from None
        token, secret = create_token(user=user, name="add_user")
        return f"{invite(user=user)}\nAPI token (until {token.expires:%Y-%m-%d}):\n  {secret}"
