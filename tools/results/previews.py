"""Builds short previews of long text and JSON, marking every place where something was cut."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

import ijson

CHARACTERS = 4000
KEPT_ITEMS, KEPT_KEYS, KEPT_CHARACTERS, KEPT_DEPTH = 10, 100, 1000, 8
# From the most detail to the least: items of a list, keys of an object, characters, depth.
_DETAIL = [
    (KEPT_ITEMS, KEPT_KEYS, KEPT_CHARACTERS, KEPT_DEPTH),
    (3, KEPT_KEYS, 300, KEPT_DEPTH),
    (2, 50, 300, 4),
    (1, 50, 300, 3),
    (2, 50, 100, 2),
    (1, 30, 100, 2),
    (1, 20, 100, 1),
    (0, 0, 20, 0),
]


@dataclass
class _Container:
    """The first members of a JSON list or object, and how many it has in all."""

    is_list: bool
    members: list[tuple[str, Any]] = field(default_factory=list)
    count: int = 0


def of_text(text: str, *, characters: int = CHARACTERS) -> str:
    lines = text.count("\n") + (not text.endswith("\n"))
    about = f"Text of {len(text):,} characters, in {_counted(lines, 'line')}."
    if len(text) <= characters:
        return f"{about} All of it:\n{text}"
    start = text[:characters]
    if (end := start.rfind("\n")) > characters // 2:
        shown = start.count("\n")
        cut = f"[Cut after line {shown:,}. Not shown: {_counted(lines - shown, 'line')}.]"
        return f"{about} Its start:\n{start[:end]}\n{cut}"
    cut = f"[Cut within a line. Not shown: {_counted(len(text) - characters, 'character')}.]"
    return f"{about} Its start:\n{start}\n{cut}"


def of_json(file: IO[bytes], *, characters: int = CHARACTERS) -> str | None:
    """Preview a JSON file: its size, shape and start. None unless it is one list or object."""
    events = ijson.basic_parse(file)
    try:
        sample = _sample(next(events), events, KEPT_DEPTH)
        if not isinstance(sample, _Container) or next(events, None):
            return None
    except (ijson.JSONError, ValueError, ArithmeticError):
        return None
    what = "a list of" if sample.is_list else "an object with"
    about = f"JSON of {file.tell():,} bytes: {what} {_size(sample)}."
    shapes = (_shape([sample], depth) for depth in (5, 4, 3, 2, 1, 0))
    shape = next(text for text in shapes if len(text) <= characters // 3)
    starts = (_abridged(sample, *detail) for detail in _DETAIL)
    start = next(text for text in starts if len(text) <= characters - len(shape))
    return f"{about}\nShape, from its first items: {shape}\nIts start, cut at each «…»:\n{start}"


def _sample(first: tuple[str, Any], events: Iterator[tuple[str, Any]], depth: int) -> Any:
    """Read one JSON value from the parser's events, keeping only the first members of each."""
    event, value = first
    if event not in ("start_array", "start_map"):
        return value
    sample, key = _Container(is_list=event == "start_array"), ""
    kept = 0 if depth == 0 else KEPT_ITEMS if sample.is_list else KEPT_KEYS
    while (pair := next(events))[0] not in ("end_array", "end_map"):
        if pair[0] == "map_key":
            key = pair[1]
            continue
        sample.count += 1
        if sample.count <= kept:
            sample.members.append((key, _sample(pair, events, depth - 1)))
        elif pair[0] in ("start_array", "start_map"):
            _skip(events)
    return sample


def _skip(events: Iterator[tuple[str, Any]]) -> None:
    depth = 1
    for event, _ in events:
        if event in ("start_map", "start_array"):
            depth += 1
        elif event in ("end_map", "end_array") and (depth := depth - 1) == 0:
            return


def _abridged(value: Any, items: int, keys: int, characters: int, depth: int) -> str:
    if isinstance(value, str) and len(value) > characters:
        rest = _counted(len(value) - characters, "more character")
        return f"{_quoted(value[:characters])}«{rest}»"
    if not isinstance(value, _Container):
        return _quoted(value) if value is None or isinstance(value, str | bool) else str(value)
    members = value.members[: 0 if depth == 0 else items if value.is_list else keys]
    shown = [
        ("" if value.is_list else f"{_quoted(key)}:")
        + _abridged(member, items, keys, characters, depth - 1)
        for key, member in members
    ]
    if value.count > len(members):
        shown.append(f"«{value.count - len(members):,} more of {_size(value)}»")
    return ("[{}]" if value.is_list else "{{{}}}").format(",".join(shown))


def _shape(values: list[Any], depth: int) -> str:
    """Describe the types of sampled JSON values, as in `[{id:number,owner:string|null}]`."""
    containers = [value for value in values if isinstance(value, _Container)]
    types = dict.fromkeys(_type(value) for value in values if not isinstance(value, _Container))
    if lists := [container for container in containers if container.is_list]:
        items = [member for each in lists for _, member in each.members]
        types[f"[{_shape(items, depth - 1)}]" if depth and items else "list"] = None
    if objects := [container for container in containers if not container.is_list]:
        by_key: dict[str, list[Any]] = {}
        for key, member in (pair for each in objects for pair in each.members):
            by_key.setdefault(key, []).append(member)
        kept = islice(by_key.items(), KEPT_KEYS if depth else 0)
        fields = [f"{key}:{_shape(members, depth - 1)}" for key, members in kept]
        more = ",…" if max(len(by_key), *(each.count for each in objects)) > len(fields) else ""
        types[f"{{{','.join(fields)}{more}}}" if fields else "object"] = None
    return "|".join(types)


def _type(value: Any) -> str:
    return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")


def _quoted(value: str | bool | None) -> str:
    return json.dumps(value, ensure_ascii=False)


def _size(container: _Container) -> str:
    return _counted(container.count, "item" if container.is_list else "key")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
