"""Choosing the read-only calls that fetch a write's target record and the names of its ids."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from tools.effects.records import kind_of
from tools.models import Tool
from tools.models.tool import PLACEHOLDER, path_shape
from tools.permissions import Permitted
from tools.text import compact

_SAME_AS = {"ref": "branch"}  # Forges read a file at a `ref`, and write it to a `branch`.


class Read(NamedTuple):
    """A call to make as a look-up: a tool's name, and its arguments as JSON text."""

    tool: str
    arguments: str


class RecordRead(NamedTuple):
    """A read that fetches the record which a write changes, or that record's parent."""

    read: Read
    key: str  # The write's argument that identifies the record. Empty if none does.
    is_parent: bool
    address: frozenset[str]  # The write's arguments that say which record, and set nothing.
    overwrites: frozenset[str]  # Those whose values replace the record's.


def record_read(
    write: Tool, arguments: Mapping[str, Any], permitted: Permitted
) -> RecordRead | None:
    """Find the read that fetches a write's target record, as configured or by its URL path."""
    if write.look_up:
        return _named_read(write, arguments, permitted)
    path, method = write.binding.get("path", ""), write.binding.get("method", "POST")
    replaces = method in ("PUT", "PATCH")
    # A path without a last id, such as /user/settings, is a record only if the write replaces it.
    for prefix in [*_record_paths(path), *([path] if path and replaces else [])]:
        if found := _read_at(prefix, write, arguments, permitted):
            read, address = found
            address |= set(_path_arguments(write, path))
            rest = path.removeprefix(prefix).strip("/")
            overwrites = set(arguments) - address if method != "DELETE" else set()
            if rest:  # Of a parent, a write can only replace the one field that its path ends in.
                overwrites &= {rest} if replaces else set()
            key = "".join(_path_arguments(write, prefix)[-1:])
            return RecordRead(read, key, bool(rest), frozenset(address), frozenset(overwrites))
    return None


def list_read(
    write: Tool, arguments: Mapping[str, Any], kind: str, permitted: Permitted
) -> Read | None:
    """Find a read that lists records of a kind near the write's path, such as a repo's labels."""
    path = write.binding.get("path", "")
    for prefix in [*_record_paths(path), ""] if path else []:
        for listing in _collections(permitted).get((write.source_id, path_shape(prefix), kind), ()):
            full = f"{prefix}/{listing}"
            if not path.startswith(full) and (found := _read_at(full, write, arguments, permitted)):
                return found[0]
    return None


def kind_of_argument(write: Tool, argument: str) -> str:
    """The kind of thing that an argument identifies: `label` for `label_ids` or `/labels/{id}`."""
    segments = write.binding.get("path", "").split("/")
    for before, segment in pairwise(segments):
        if _path_arguments(write, segment) == [argument] and argument.lower() == "id":
            return kind_of(before)
    return kind_of(argument)


def kind_of_results(read: Tool) -> str:
    """The kind of thing that a read returns, from its path or else the last word of its name."""
    segments = [s for s in read.binding.get("path", "").split("/") if s and "{" not in s]
    return kind_of(segments[-1] if segments else read.name_at_source)


def _named_read(
    write: Tool, arguments: Mapping[str, Any], permitted: Permitted
) -> RecordRead | None:
    """Build the read that the write's `look_up` setting names, from the write's arguments."""
    read = permitted.tools.get(write.look_up["tool"])
    if read is None or read.source_id != write.source_id:
        return None
    required, fixed = read.input_schema.get("required", []), write.look_up.get("arguments", {})
    taken = {n: arguments[n] for n in read.input_schema.get("properties", ()) if n in arguments}
    address = frozenset([*taken, *fixed])
    overwrites = set(arguments) - address if write.look_up.get("overwrites") else set()
    key = next((name for name in reversed(required) if name in taken.keys() - fixed.keys()), "")
    call = Read(read.name, compact(taken | fixed))
    return RecordRead(call, key, not overwrites, address, frozenset(overwrites))


def _read_at(
    path: str, write: Tool, arguments: Mapping[str, Any], permitted: Permitted
) -> tuple[Read, set[str]] | None:
    """Build the GET call for a path from a write's arguments. Also return the names it used."""
    read = _get_tools_by_path(permitted).get((write.source_id, path_shape(path)))
    if read is None:
        return None
    own = _path_arguments(read, read.binding["path"])
    taken = dict(zip(own, _path_arguments(write, path), strict=True))
    for name in read.input_schema.get("properties", {}).keys() - taken.keys():
        # Such as an API version or a branch. A field that the write sets must not filter the read.
        is_shared = write.binding.get("parameters", {}).get(name, {}).get("in") == "query"
        if name in _SAME_AS and _SAME_AS[name] in arguments:
            taken[name] = _SAME_AS[name]
        elif name in arguments and (is_shared or name in read.input_schema.get("required", ())):
            taken[name] = name
    if not set(taken.values()) <= arguments.keys():
        return None
    given = {name: arguments[theirs] for name, theirs in sorted(taken.items())}
    return Read(read.name, compact(given)), set(taken.values())


def _record_paths(path: str) -> Iterator[str]:
    """Yield each prefix of a URL path template that ends in a placeholder, longest first."""
    segments = path.rstrip("/").split("/")
    for end in range(len(segments), 0, -1):
        if "{" in segments[end - 1]:
            yield "/".join(segments[:end])


def _path_arguments(tool: Tool, path: str) -> list[str]:
    """The names of the tool's arguments that fill the placeholders in a URL path template."""
    parameters = tool.binding.get("parameters", {}).items()
    renamed = {how.get("name", name): name for name, how in parameters if how.get("in") == "path"}
    return [renamed.get(name, name) for name in PLACEHOLDER.findall(path)]


@lru_cache(maxsize=8)
def _get_tools_by_path(permitted: Permitted) -> dict[tuple[int, str], Tool]:
    """Index the permitted GET tools by source id and path, with placeholder names removed."""
    tools = (t for t in permitted.tools.values() if t.binding.get("method") == "GET")
    return {(t.source_id, path_shape(t.binding["path"])): t for t in tools if "path" in t.binding}


@lru_cache(maxsize=8)
def _collections(permitted: Permitted) -> dict[tuple[int, str, str], list[str]]:
    """Index the last path segments of permitted list tools by source, parent path and kind."""
    found: dict[tuple[int, str, str], list[str]] = {}
    for source, shape in _get_tools_by_path(permitted):
        parent, _, last = shape.rpartition("/")
        if "{" not in last:
            found.setdefault((source, parent, kind_of(last)), []).append(last)
    return found
