"""Matching the tools that a source lists to the stored ones.

An HTTP operation is known by its method and path, or else by its name. Any other tool has only its
name, so a renamed one can't be told from a new one.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import TypeVar

from tools.models import DeletedTool, Tool
from tools.models.tool import request_key
from tools.sources import ListedTool

T = TypeVar("T")


def match(stored: Iterable[Tool], listed: Sequence[ListedTool]) -> dict[str, Tool]:
    """Map the names of listed tools to their stored tools, matching by request or by name."""
    matched: dict[str, Tool] = {}
    rows = {tool: (tool.name_at_source, tool.listed_request) for tool in stored}
    entries = {tool.name: (tool.name, request_key(tool.binding)) for tool in listed}
    keys: list[Callable[[str, str], Hashable]] = [
        lambda name, request: (name, request),
        lambda name, request: request,
        lambda name, request: name,
    ]
    for key in keys:
        by_key = unique({tool: key(*about) for tool, about in rows.items()})
        for value, name in unique({n: key(*about) for n, about in entries.items()}).items():
            if tool := by_key.get(value):
                matched[name] = tool
                del rows[tool], entries[name]
    return matched


def deleted_among(listed: Sequence[ListedTool], deleted: Collection[DeletedTool]) -> set[str]:
    """The names of the listed tools that an admin deleted, under that name or an earlier one."""
    by_request = unique({tool.name: request_key(tool.binding) for tool in listed})
    renamed = {by_request[tool.request] for tool in deleted if tool.request in by_request}
    return renamed | ({tool.name_at_source for tool in deleted} & {tool.name for tool in listed})


def unique(values: dict[T, Hashable]) -> dict[Hashable, T]:
    """Invert a dictionary, leaving out the values that are empty or occur twice."""
    counts = Counter(values.values())
    return {value: item for item, value in values.items() if value and counts[value] == 1}
