"""The groups and users that a file names. Who is in which group is not configuration."""

from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth.models import Group

from assistant.accounts.users import add_user, group_named
from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.schema import HolderEntry
from tools.models import User

_NOT_THE_PROVIDERS = (
    " Single sign-on would give them another account, without its grants or budget."
)


class People:
    def __init__(self) -> None:
        self.changes: list[str] = []
        self._groups = Group.objects.in_bulk(field_name="name")

    def group(self, name: str, *, create: bool) -> Group:
        """Look up a group by name.

        If it is missing, create it if `create` is set, or raise Mistake.

        Set `create` only where a misspelling would give access to nobody, and not lift a limit.
        """
        if name not in self._groups:
            hint = suggestion(name, self._groups)
            if not create:
                advice = " If it is new, list it under `groups` at the top of the file."
                raise Mistake(f"There is no group {name}.{hint or advice}")
            self.changes.append(f"The group {name} is new, and has no members.{hint}")
            self._groups[name] = group_named(name)
        return self._groups[name]

    def groups(self, names: Iterable[str] | None, *, create: bool) -> set[Group]:
        """Look up the groups that an entry lists, creating missing ones if `create` is set."""
        groups = set()
        for position, name in enumerate(names or ()):
            with at("groups", position):
                groups.add(self.group(name, create=create))
        return groups

    def holder(self, entry: HolderEntry, *, create_group: bool) -> Group | User:
        if entry.group is not None:
            with at("group"):
                return self.group(entry.group, create=create_group)
        if user := User.objects.filter(username=entry.user).first():
            return user
        advice = "Add the account first, or list it under `users` at the top of the file."
        raise Mistake(f"There is no user {entry.user}. {advice}", "user")

    def add_users(self, names: list[str]) -> None:
        caveat = _NOT_THE_PROVIDERS if settings.TOOLCRIB_OIDC_ISSUER else ""
        for position, name in enumerate(names):
            with at("users", position):
                if not User.objects.filter(username=name).exists():
                    add_user(name=name)
                    self.changes.append(
                        f"The user {name} is new, and needs a sign-in link.{caveat}"
                    )


def names_of(groups: Iterable[Group]) -> list[str]:
    return sorted(group.name for group in groups)
