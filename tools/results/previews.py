"""Builds short previews of long text and JSON, marking every place where something was cut."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, Any

import ijson

from tools.results import differences
from tools.results.differences import Path
from tools.text import compact

CHARACTERS = 4000
KEPT_ITEMS, KEPT_KEYS, KEPT_CHARACTERS, KEPT_DEPTH = 10, 100, 1000, 8
KEPT_ROWS = 100  # Of a list that is inside no other list.
ROW_CHARACTERS, CELL_CHARACTERS = 150, 60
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


class _List(list[Any]):
    """The first items of a JSON list, with its full length in `total`."""

    total = 0


class _Object(dict[str, Any]):
    """The first entries of a JSON object, with its full number of keys in `total`."""

    total = 0


def of_text(text: str, *, characters: int = CHARACTERS) -> str:
    """Preview a text: its size and its first lines."""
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
    """Preview a JSON file: its size, shape and start, then a table of what differs among its rows.

    Returns None unless the file is one list or object.
    """
    events = ijson.basic_parse(file)
    try:
        sample = _sample(next(events), events, KEPT_DEPTH, KEPT_ROWS)
        if not isinstance(sample, list | dict) or next(events, None):
            return None
    except (ijson.JSONError, ValueError, ArithmeticError):
        return None
    what = "a list of" if isinstance(sample, list) else "an object with"
    about = f"JSON of {file.tell():,} bytes: {what} {_size(sample)}."
    shapes = (_shape([sample], depth) for depth in (5, 4, 3, 2, 1, 0))
    shape = next((text for text in shapes if len(text) <= characters // 4), "…")
    room = characters - len(shape)
    where, rows = max(_lists_of_objects(sample), key=lambda pair: _total(pair[1]), default=((), []))
    table = _table(where, rows, characters=room // 2)
    starts = (_abridged(sample, *detail, tabled=rows if table else None) for detail in _DETAIL)
    start = next((text for text in starts if len(text) <= room - len(table)), "«…»")
    table = table and _table(where, rows, characters=room - len(start))  # With what is left.
    heading = f"{about}\nShape, from its first items: {shape}\nIts start, cut at each «…»:"
    return f"{heading}\n{start}\n{table}".rstrip()


def what_differs(records: Sequence[Mapping[str, Any]], *, characters: int) -> list[str]:
    """Summarize each JSON object in `characters`, by the fields that set it apart from the rest.

    A value that few of them have comes first, such as the one `"ok":false` among a hundred.
    """
    rows = [_cells(record, characters=characters // 2) for record in records]
    differing, constant = differences.ranked(rows)
    usual, texts = differences.usual_values(rows, differing), []
    for row in rows:
        rare = [path for path in usual if row.get(path, "") != usual[path]]
        paths = dict.fromkeys([*rare, *(p for p in differing if p not in usual), *usual, *constant])
        fields = {path: f"{compact('.'.join(path))}:{row[path]}" for path in paths if path in row}
        kept = _that_fit({path: len(text) for path, text in fields.items()}, characters - 3)
        texts.append(f"{{{','.join([*(fields[path] for path in kept), '…'])}}}")
    return texts


def _lists_of_objects(value: Any, where: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    """Yield (path, list) for each outermost list of three or more objects in a JSON value."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _lists_of_objects(member, (*where, key))
    elif isinstance(value, list) and len(value) > 2 and all(isinstance(x, dict) for x in value):
        yield where, value


def _table(where: Path, records: list[Any], *, characters: int) -> str:
    """Format a list of objects as a table of their most informative fields, or "" if few fit."""
    rows = [_cells(record, characters=CELL_CHARACTERS) for record in records]
    widths = {
        path: sum(len(row.get(path, "")) for row in rows) // len(rows)
        for path in differences.ranked(rows)[0]
    }
    columns = _that_fit(widths, ROW_CHARACTERS)[:10]
    name = f"of {compact('.'.join(where))}" if where else "of the list"
    heading = f"The first items {name}, with some of the fields that differ:"
    lines = [heading, ",".join(compact(".".join(path)) for path in columns)]
    free = characters - sum(map(len, lines)) - len("\n\n«9,999,999 more of 9,999,999 items»")
    for row in rows:
        line = ",".join(row.get(path, "") for path in columns)
        if (free := free - len(line) - 1) < 0:
            break
        lines.append(line)
    if not columns or (count := len(lines) - 2) < 3:
        return ""
    return "\n".join(lines + _more(records, shown=count))


def _cells(record: Mapping[str, Any], *, characters: int) -> dict[Path, str]:
    """Flatten an object into a map from each field's path to its value as short text."""
    return {
        path: _abridged(value, 3, 2, min(characters, CELL_CHARACTERS), 2)
        for path, value in differences.leaves(record)
    }


def _that_fit(sizes: Mapping[Path, int], room: int) -> list[Path]:
    """Choose fields in order while their sizes fit in `room`, skipping any that is too large."""
    kept = []
    for path, size in sizes.items():
        if size < room:
            kept.append(path)
            room -= size + 1
    return kept


def _sample(
    first: tuple[str, Any], events: Iterator[tuple[str, Any]], depth: int, items: int
) -> Any:
    """Build a JSON value from parser events, keeping only the first members of each container."""
    event, value = first
    if event not in ("start_array", "start_map"):
        return value
    sample, key = _List() if event == "start_array" else _Object(), ""
    kept = 0 if depth == 0 else items if isinstance(sample, list) else KEPT_KEYS
    while (pair := next(events))[0] not in ("end_array", "end_map"):
        if pair[0] == "map_key":
            key = pair[1]
            continue
        sample.total += 1
        if sample.total > kept:
            if pair[0] in ("start_array", "start_map"):
                _skip(events)
        elif isinstance(sample, list):
            sample.append(_sample(pair, events, depth - 1, KEPT_ITEMS))
        else:
            sample[key] = _sample(pair, events, depth - 1, items)
    return sample


def _skip(events: Iterator[tuple[str, Any]]) -> None:
    depth = 1
    for event, _ in events:
        if event in ("start_map", "start_array"):
            depth += 1
        elif event in ("end_map", "end_array") and (depth := depth - 1) == 0:
            return


def _abridged(
    value: Any, items: int, keys: int, characters: int, depth: int, *, tabled: object = None
) -> str:
    """Serialize a JSON value, truncated to the given items, keys, string length and depth."""

    def inner(member: Any) -> str:
        return _abridged(member, items, keys, characters, depth - 1, tabled=tabled)

    if isinstance(value, list):
        kept = 0 if depth == 0 else min(items, 1) if value is tabled else items
        shown = [inner(member) for member in value[:kept]]
        return f"[{','.join(shown + _more(value, shown=len(shown)))}]"
    if isinstance(value, dict):
        shown = [f"{compact(key)}:{inner(value[key])}" for key in islice(value, depth and keys)]
        return f"{{{','.join(shown + _more(value, shown=len(shown)))}}}"
    if _type(value) == "number":
        return str(value)
    if isinstance(value, str) and len(value) > characters:
        rest = _counted(len(value) - characters, "more character")
        return f"{compact(value[:characters])}«{rest}»"
    return compact(value)


def _shape(values: list[Any], depth: int) -> str:
    """Describe the types of sampled JSON values, as in `[{id:number,owner:string|null}]`."""
    types = dict.fromkeys(_type(value) for value in values if not isinstance(value, list | dict))
    if lists := [value for value in values if isinstance(value, list)]:
        items = [member for each in lists for member in each]
        types[f"[{_shape(items, depth - 1)}]" if depth and items else "list"] = None
    if objects := [value for value in values if isinstance(value, dict)]:
        by_key: dict[str, list[Any]] = {}
        for key, member in (pair for each in objects for pair in each.items()):
            by_key.setdefault(key, []).append(member)
        kept = islice(by_key.items(), KEPT_KEYS if depth else 0)
        fields = [f"{key}:{_shape(members, depth - 1)}" for key, members in kept]
        more = ",…" if max(len(by_key), *map(_total, objects)) > len(fields) else ""
        types[f"{{{','.join(fields)}{more}}}" if fields else "object"] = None
    return "|".join(types)


def _type(value: Any) -> str:
    return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")


def _total(container: list[Any] | dict[str, Any]) -> int:
    """The original number of members of a sampled list or object."""
    return container.total if isinstance(container, _List | _Object) else len(container)


def _more(container: list[Any] | dict[str, Any], *, shown: int) -> list[str]:
    """Return a marker such as `«3 more of 5 items»` in a list, or [] if all members are shown."""
    left = _total(container) - shown
    return [f"«{left:,} more of {_size(container)}»"] if left else []


def _size(container: list[Any] | dict[str, Any]) -> str:
    return _counted(_total(container), "item" if isinstance(container, list) else "key")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
