"""A group's rights now let its members into the admin. The upgrade must let nobody new in."""

from typing import Any

from django.db import migrations


def split_mixed_groups(apps: Any, _: Any) -> None:
    """Move the rights of each group that has members who aren't staff to a group of its staff."""
    groups = apps.get_model("auth", "Group").objects
    for group in groups.filter(permissions__isnull=False, user__is_staff=False).distinct():
        name, number = f"{group.name[:130]} staff", 1
        while groups.filter(name=name).exists():
            number += 1
            name = f"{group.name[:130]} staff {number}"
        staff = groups.create(name=name)
        staff.permissions.set(group.permissions.all())
        staff.user_set.set(group.user_set.filter(is_staff=True))
        group.permissions.clear()


class Migration(migrations.Migration):
    dependencies = [("assistant", "0019_turns_outlive_users")]

    operations = [migrations.RunPython(split_mixed_groups, migrations.RunPython.noop)]
