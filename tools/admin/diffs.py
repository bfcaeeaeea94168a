"""A change to a tool, line by line."""

import difflib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from tools.admin.base import indented
from tools.models import Tool

TONES = {"+": "added", "-": "removed", " ": "same", "@": "gap"}


class Diff(NamedTuple):
    field: str
    lines: list[tuple[str, str]]  # Each one's tone and text.


def diff(field: str, old: Any, new: Any) -> Diff:
    before, after = ((v if isinstance(v, str) else indented(v)).splitlines() for v in (old, new))
    lines = islice(difflib.unified_diff(before, after, lineterm=""), 2, None)  # Past the header.
    label = str(Tool._meta.get_field(field).verbose_name)  # type: ignore[union-attr]
    shown = [(TONES[line[0]], "⋯" if line[0] == "@" else line[1:]) for line in lines]
    return Diff(label, shown[1:])


def versions_with_diffs(versions: list[Any]) -> Iterator[tuple[Any, list[Diff]]]:
    """Each version, newest first, with how it differs from the one before."""
    for version in versions:
        before = version.prev_record
        changes = version.diff_against(before).changes if before else []
        yield version, [diff(change.field, change.old, change.new) for change in changes]
