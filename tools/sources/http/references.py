"""Reading the other files that an OpenAPI document refers to with `$ref`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import urljoin

from tools.errors import SourceError

MAX_FILES = 5000
FILES_AT_ONCE = 8
# What these refer to is no part of a request, and is most of a large document's files.
_UNUSED = ("responses", "example", "callbacks", "x-")
_NAMED_BY_AUTHORS = {"properties", "schemas", "definitions", "$defs", "parameters", "requestBodies"}


class UnreadableReference(SourceError):
    """Raised when a referenced file can't be read. Operations that need it are skipped."""


async def read_referenced(
    data: Any, *, uri: str, read: Callable[[str], Awaitable[Any]]
) -> dict[str, Any]:
    """Load every file that `data` refers to with `$ref`, directly or not, and return them by name.

    A file that can't be read has an `UnreadableReference` as its value. Every `$ref`, in `data` and
    in the files, is rewritten in place to be relative to the document at `uri`. The part before its
    `#` is then a key of the result, or empty for the document itself.
    """
    folder, slots = urljoin(uri, "."), asyncio.Semaphore(FILES_AT_ONCE)
    files: dict[str, Any] = {}

    def rewrite(content: Any, own_uri: str) -> set[str]:
        needed = set()
        for node, is_used in _references(content):
            file, mark, pointer = node["$ref"].partition("#")
            target = urljoin(own_uri, file) if file else own_uri
            name = "" if target == uri else target.removeprefix(folder)
            node["$ref"] = name + (mark + pointer if name else f"#{pointer}")
            if name and is_used:
                needed.add(name)
        return needed

    async def load(name: str) -> set[str]:
        try:
            async with slots:
                files[name] = await read(urljoin(folder, name))
        except UnreadableReference as error:
            files[name] = error
        return rewrite(files[name], urljoin(folder, name))

    try:
        names = rewrite(data, uri)
        while names:
            if len(files) + len(names) > MAX_FILES:
                raise SourceError(f"The document refers to over {MAX_FILES:,} files.")
            names = set().union(*await asyncio.gather(*map(load, names))) - files.keys()
    except ValueError as error:
        raise SourceError(f"A $ref in the document is not an address: {error}.") from None
    return files


def _references(content: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each object in `content` that has a `$ref`, and whether requests can depend on it."""
    used: list[tuple[Any, str]] = [(content, "")]
    unused: list[tuple[Any, str]] = []
    seen = set()  # YAML's aliases put one object in several places.
    for stack in (used, unused):
        while stack:
            node, key = stack.pop()
            if not isinstance(node, dict | list) or id(node) in seen:
                continue
            seen.add(id(node))
            if isinstance(node, list):
                stack += [(item, "") for item in node]
                continue
            if isinstance(node.get("$ref"), str):
                yield node, stack is used
            for name, child in node.items():
                is_unused = key not in _NAMED_BY_AUTHORS and name.startswith(_UNUSED)
                (unused if is_unused else stack).append((child, name))
