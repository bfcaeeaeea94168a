"""Building a call's `Effect`: the record that it changes, and its values before and after."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

from tools.effects import records
from tools.effects.evidence import Evidence, scalars_in
from tools.effects.reads import RecordRead
from tools.models import Tool
from tools.text import compact

MOST_VALUES = 500
LONGEST_BEFORE = 200_000  # Characters of one earlier value. A longer one is not kept.


class Value(TypedDict):
    """One scalar in a call's arguments, with its display name and where it came from."""

    pointer: str
    name: str | None
    origin: str
    passage: NotRequired[str]  # For origin "text": the words around it, and what they were in.
    found_in: NotRequired[str]
    decoded: NotRequired[str]  # For base64 that holds text.


class Change(TypedDict):
    """One argument's old and new values, formatted for display. A list has several of each."""

    argument: str
    was: list[str]
    now: list[str]


class Effect(TypedDict):
    """What a write will do, as shown on its approval card and kept for undo."""

    target: str | None
    target_is_parent: bool
    key: str  # The argument that identifies the target.
    before: dict[str, Any]
    changes: list[Change]
    values: list[Value]
    can_undo: bool


def describe(
    tool: Tool, arguments: Mapping[str, Any], read: RecordRead | None, answer: Any, seen: Evidence
) -> Effect:
    """Build a call's `Effect`: its target, old and new values, and the origin of each value.

    `answer` is the result of `read`, or None if that was not made or failed.
    """
    target = records.name_of(records.unwrapped(answer))
    key = read.key if read and target else ""
    before = values_before(tool, arguments, read, answer) if read else {}
    takes_base64 = "base64" in compact([tool.input_schema, list(tool.binding)]).lower()

    def name_of(pointer: str, value: Any) -> str | None:
        argument = next(part for part in reversed(pointer.split("/")) if not part.isdecimal())
        if pointer == f"/{key}":
            return target
        is_id = isinstance(value, int | str) and not isinstance(value, bool)
        return seen.name_of(tool, arguments, argument, value) if is_id else None

    def shown(argument: str, value: Any) -> list[str]:
        items = value if isinstance(value, list) else [] if value in (None, "") else [value]
        return [
            name_of(f"/{argument}", item)
            or (takes_base64 and _decoded(item))
            or (item if isinstance(item, str) else compact(item))
            for item in items
        ]

    values: list[Value] = []
    for pointer, value in list(scalars_in(arguments))[:MOST_VALUES]:
        origin, passage, found_in = seen.provenance(value, tool)
        values.append({"pointer": pointer, "name": name_of(pointer, value), "origin": origin})
        if passage:
            values[-1] |= {"passage": passage, "found_in": found_in}
        if takes_base64 and (text := _decoded(value)):
            values[-1]["decoded"] = text
    return {
        "target": target,
        "target_is_parent": bool(read and read.is_parent),
        "key": key,
        "before": before,
        "changes": [
            {"argument": name, "was": shown(name, was), "now": shown(name, arguments[name])}
            for name, was in before.items()
        ],
        "values": values,
        "can_undo": _can_undo(tool, arguments, read, before),
    }


def values_before(
    tool: Tool, arguments: Mapping[str, Any], read: RecordRead, answer: Any
) -> dict[str, Any]:
    """Map each argument that overwrites a field to the field's current value, where known."""
    schemas, before = tool.input_schema.get("properties", {}), {}
    for name in filter(read.overwrites.__contains__, arguments):
        with suppress(records.Unsure):
            value = records.present_value(answer, name, arguments[name], schemas.get(name))
            if len(compact(value)) <= LONGEST_BEFORE:
                before[name] = value
    return before


def is_same(one: Any, other: Any) -> bool:
    """Whether two field values are equal, ignoring the order of a list's items."""
    if isinstance(one, list) and isinstance(other, list):
        return sorted(map(compact, one)) == sorted(map(compact, other))
    return bool(one == other)


def _can_undo(
    tool: Tool, arguments: Mapping[str, Any], read: RecordRead | None, before: dict[str, Any]
) -> bool:
    """Whether the write can be reversed by calling the same tool with the earlier values."""
    if not (read and before) or arguments.keys() - read.address != before.keys():
        return False
    changed = [value for name, value in before.items() if not is_same(value, arguments[name])]
    # After a rename, the call's own address no longer leads to the record.
    address = [arguments[name] for name in read.address if name in arguments]
    is_rename = any(isinstance(value, str) and value in address for value in changed)
    return bool(changed) and not is_rename and not tool.checker.problems({**arguments, **before})


def _decoded(value: Any) -> str:
    """Decode a base64 string that holds printable text. Returns "" for any other value."""
    with suppress(ValueError, TypeError):
        text = base64.b64decode(value, validate=True).decode()
        if len(value) >= 8 and "".join(text.split()).isprintable():
            return text
    return ""
