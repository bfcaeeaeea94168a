"""The `models` section."""

from contextlib import suppress
from typing import Any

from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.people import People, names_of
from assistant.configuration.rows import assign, set_members
from assistant.configuration.schema import ModelEntry, export_entry
from assistant.configuration.variables import VARIABLE, Variables, map_json, map_url
from assistant.models.connected_model import KEY_PLACEHOLDER, ConnectedModel, save_model
from tools.encryption import UnusableSecret


def export_models(variables: Variables) -> list[dict[str, Any]]:
    """Export the connected models as configuration entries, oldest first, as people see them."""
    rows = ConnectedModel.objects.order_by("pk").prefetch_related("groups")
    return [_export(row, variables) for row in rows]


def _export(row: ConnectedModel, variables: Variables) -> dict[str, Any]:
    own = variables.of(row, f"model {row}")
    return export_entry(
        ModelEntry,
        row,
        base_url=own.part("url").hide(row.base_url, map_url),
        api_key_env=own.part("key").name_for(_usable_key(row)) if row.sealed else None,
        headers=own.hide(row.headers, map_json),
        options=own.part("option").hide(row.options, map_json),
        groups=None if row.everyone else names_of(row.groups.all()),
    )


def apply_models(entries: list[ModelEntry], people: People, variables: Variables) -> None:
    if again := [n for n, entry in enumerate(entries) if entry.is_default][1:]:
        raise Mistake("Only one model can be the default.", "models", again[0], "default")
    for position, entry in enumerate(entries):
        with at("models", position):
            _apply(entry, people, variables)


def _apply(entry: ModelEntry, people: People, variables: Variables) -> None:
    row = ConnectedModel.objects.filter(name=entry.name).first() or ConnectedModel()
    values = entry.values(without={"api_key_env", "groups"})
    own, earlier_names = variables.of(row, f"model {entry.name}"), dict(row.variable_names)
    with at("base_url"):
        values["base_url"] = own.part("url").fill_url(entry.base_url, stored=row.base_url)
    kept = row if row.base_url == values["base_url"] else ConnectedModel()
    with at("headers"):
        values["headers"] = own.fill(entry.headers, map_json, stored=kept.headers)
        for name, value in values["headers"].items():
            if VARIABLE.search(value.replace(KEY_PLACEHOLDER, "")):
                raise Mistake("A variable can only be the whole value.", name)
    with at("options"):
        values["options"] = own.part("option").fill(entry.options, map_json, stored=kept.options)
    changed = assign(row, values | {"everyone": entry.groups is None})
    stored = _usable_key(row)
    with at("api_key_env"):
        key = own.part("key").read(entry.api_key_env, stored=stored)
        if key != stored or (entry.api_key_env == "" and row.sealed):
            row.set_key(key)
            changed = True
    if changed or row.variable_names != earlier_names:
        save_model(row)
    set_members(row.groups, people.groups(entry.groups, create=True))


def _usable_key(row: ConnectedModel) -> str:
    """The model's API key, or "" if it has none or the key was entered for another address."""
    with suppress(UnusableSecret):
        return row.key()
    return ""
