"""Line-by-line diffs of a tool's fields, for its history and for import previews."""

import difflib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from tools.admin.base import indented
from tools.credentials import origin
from tools.models import DeletedSource, Source, Tool

TONES = {"+": "added", "-": "removed", " ": "same", "@": "gap"}


class Diff(NamedTuple):
    field: str
    lines: list[tuple[str, str]]  # Each one's tone and text.


def diff(field: str, old: Any, new: Any) -> Diff:
    before, after = _as_text(old).splitlines(), _as_text(new).splitlines()
    lines = islice(difflib.unified_diff(before, after, lineterm=""), 2, None)  # Past the header.
    shown = [(TONES[line[0]], "⋯" if line[0] == "@" else line[1:]) for line in lines]
    return Diff(label_of(field), shown[1:])


def label_of(field: str) -> str:
    return str(Tool._meta.get_field(field).verbose_name)  # type: ignore[union-attr]


def _as_text(value: Any) -> str:
    """Format a field's value for a diff: indented JSON, or `str` for text and numbers."""
    return indented(value) if isinstance(value, dict | list | bool | None) else str(value)


def versions_with_diffs(versions: Iterable[Any]) -> Iterator[tuple[Any, list[Diff]]]:
    """Yield each version in a tool's history, with its diffs from the previous version."""
    for version in versions:
        before = version.prev_record
        changes = version.diff_against(before).changes if before else []
        pairs = [(change.field, change.old, change.new) for change in changes]
        yield (
            version,
            [diff(f, *(map(_source_label, pair) if f == "source" else pair)) for f, *pair in pairs],
        )


def _source_label(pk: int) -> str:
    """Format a source's id as its name and host, for display in a tool's history."""
    if source := Source.objects.filter(pk=pk).first():
        return f"{source} ({origin(source.url)})" if source.url else source.name
    return f"{DeletedSource.objects.filter(pk=pk).first() or 'A source'} (deleted)"
