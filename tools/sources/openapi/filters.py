"""Importing only some of a document's operations. The filter is kept in `Source.config`."""

from fnmatch import fnmatchcase
from typing import Any

from tools.sources.openapi.operations import Operation

FILTERS = ("tags", "paths", "methods")


def is_wanted(operation: Operation, config: dict[str, Any]) -> bool:
    """Whether it matches one entry of each filter that has any."""
    tags, paths, methods = (config.get(name) or [] for name in FILTERS)
    own_tags = {tag.casefold() for tag in operation.tags}
    return (
        (not tags or any(tag.casefold() in own_tags for tag in tags))
        and (not paths or any(_is_under(operation.path, pattern) for pattern in paths))
        and (not methods or operation.method in map(str.upper, methods))
    )


def describe_filter(config: dict[str, Any]) -> str:
    return "; ".join(f"{name} {', '.join(config[name])}" for name in FILTERS if config.get(name))


def _is_under(path: str, pattern: str) -> bool:
    """`/repos` takes `/repos` and `/repos/{id}`, but not `/repositories`."""
    return fnmatchcase(f"{path}/", f"{pattern.rstrip('/')}/*")
