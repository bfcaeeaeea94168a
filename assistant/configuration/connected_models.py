"""The `models` section."""

from contextlib import suppress
from typing import Any

from assistant.configuration.inline_secrets import fill_headers, hide_headers
from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.people import People, names_of
from assistant.configuration.rows import assign, set_members
from assistant.configuration.schema import ModelEntry, written
from assistant.configuration.variables import Slot, Variables
from assistant.models.connected_model import ConnectedModel, save_model
from tools.credentials.vault import UnusableSecret


def export_models(variables: Variables) -> list[dict[str, Any]]:
    """In the order in which they were added, which is the order in which people see them."""
    return [
        written(
            ModelEntry,
            row,
            api_key_env=variables.name_for(_slot(row).part("key")) if row.sealed else None,
            headers=hide_headers(row.headers, _slot(row), variables),
            groups=None if row.everyone else names_of(row.groups.all()),
        )
        for row in ConnectedModel.objects.order_by("pk").prefetch_related("groups")
    ]


def apply_models(entries: list[ModelEntry], people: People, variables: Variables) -> None:
    if again := [n for n, entry in enumerate(entries) if entry.is_default][1:]:
        raise Mistake("Only one model can be the default.", "models", again[0], "default")
    for position, entry in enumerate(entries):
        with at("models", position):
            _apply(entry, people, variables)


def _apply(entry: ModelEntry, people: People, variables: Variables) -> None:
    row = ConnectedModel.objects.filter(name=entry.name).first() or ConnectedModel()
    values = entry.values(without={"api_key_env", "groups"})
    slot, headers = _slot(entry), row.headers if row.base_url == entry.base_url else {}
    with at("headers"):
        values["headers"] = fill_headers(entry.headers, slot, variables, stored=headers)
    changed = assign(row, values | {"everyone": entry.groups is None})
    stored = ""
    with suppress(UnusableSecret):
        stored = row.key()
    with at("api_key_env"):
        key = variables.read(entry.api_key_env, slot.part("key"), stored=stored)
        if key != stored or (entry.api_key_env == "" and row.sealed):
            row.set_key(key)
            changed = True
    if changed:
        save_model(row)
    set_members(row.groups, people.groups(entry.groups, create=True))


def _slot(model: ConnectedModel | ModelEntry) -> Slot:
    return Slot(f"model {model.name}", model.base_url)
