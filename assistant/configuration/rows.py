"""Changing a row only where it differs, since any write makes every worker reload the registry."""

from typing import Any

from django.db.models import Model

from tools.text import compact


def same(a: Any, b: Any) -> bool:
    """Whether two values are equal. In dicts and lists, key order matters and 1 is not true."""
    if isinstance(a, dict | list) and isinstance(b, dict | list):
        return compact(a) == compact(b)
    return bool(a == b)


def assign(row: Model, values: dict[str, Any]) -> bool:
    """Set the row's fields to these values without saving. Return whether it is changed or new."""
    changed = {name: new for name, new in values.items() if not same(getattr(row, name), new)}
    for name, new in changed.items():
        setattr(row, name, new)
    return bool(changed) or row._state.adding


def save_changes(row: Model, values: dict[str, Any]) -> None:
    if assign(row, values):
        row.full_clean()
        row.save()


def set_members(relation: Any, wanted: set[Any]) -> None:
    if set(relation.all()) != wanted:
        relation.set(wanted)
