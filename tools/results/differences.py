"""Chooses the fields that best tell similar JSON objects apart, for when there is room for few."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Path = tuple[str, ...]

DEPTH = 3
MAX_FIELDS = 500  # Of all the objects together. Objects keyed by ids would have no end of them.

_NAME = re.compile(r"(?i)(name|title|summary|subject|^login|text|message|state|status)$")
_IDENTIFIER = re.compile(r"(?i)_?(id|iid|uuid|key|number|sha)")
_ADDRESS = re.compile(r'"\w+://')


def leaves(record: Mapping[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield (path, value) for each field of an object, flattening nested objects up to `DEPTH`."""
    for key, value in record.items():
        if isinstance(value, dict) and value and len(above) + 1 < DEPTH:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def ranked(rows: Sequence[Mapping[Path, str]]) -> tuple[list[Path], list[Path]]:
    """Split the rows' fields into (varying, constant), each with the most informative first.

    Identifiers and names come first, and web addresses last. Of an inner object's fields that
    change together, such as an author's id, login and email, only the most telling is kept.
    """
    paths = [path for path, _ in Counter(p for row in rows for p in row).most_common(MAX_FIELDS)]
    columns = {path: [row.get(path, "") for row in rows] for path in paths}
    differing: dict[object, Path] = {}
    constant = []
    for path in sorted(paths, key=lambda path: _rank(path, columns[path])):
        seen: dict[str, int] = {}
        pattern = tuple(seen.setdefault(text, len(seen)) for text in columns[path])
        if len(seen) == 1:
            constant.append(path)
        else:
            is_shared_object = len(path) > 1 and len(seen) < len(rows)
            differing.setdefault((path[:-1], pattern) if is_shared_object else path, path)
    return list(differing.values()), constant


def usual_values(rows: Sequence[Mapping[Path, str]], paths: Sequence[Path]) -> dict[Path, str]:
    """Map each field to the value that over 80% of the rows have, where there is one."""
    commonest = {p: Counter(row.get(p, "") for row in rows).most_common(1)[0] for p in paths}
    return {path: text for path, (text, count) in commonest.items() if count > 0.8 * len(rows)}


def _rank(path: Path, column: list[str]) -> tuple[int, int]:
    if any(map(_ADDRESS.match, column)):
        return 3, len(path)
    if len(path) == 1 and _IDENTIFIER.fullmatch(path[0]):
        return 0, 0
    return 1 if _NAME.search(path[-1]) else 2, len(path)
