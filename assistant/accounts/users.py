"""Creating local users and groups."""

from collections.abc import Iterable

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from tools.models import User


@transaction.atomic
def add_user(*, name: str, groups: Iterable[str] = (), admin: bool = False) -> User:
    """Create a user without a password, in these groups. Missing groups are created."""
    check_name_is_free(name)
    user = User(username=name, is_staff=admin, is_superuser=admin)
    user.set_unusable_password()
    user.full_clean()
    user.save()
    user.groups.set([group_named(group) for group in groups])
    return user


def check_name_is_free(name: str, *, but_for: User | None = None) -> None:
    """Refuse a name that another user has in any letter case, since signing in ignores case."""
    if any(user != but_for for user in User.objects.filter(username__iexact=name)):
        raise ValidationError("A user with that name already exists.")


def group_named(name: str) -> Group:
    """Get or create the group with this name. Raises ValidationError for an invalid name."""
    try:
        Group(name=name).clean_fields()
    except ValidationError:
        raise ValidationError("A group's name needs 1 to 150 characters.") from None
    return Group.objects.get_or_create(name=name)[0]
