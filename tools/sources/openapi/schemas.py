"""Translating an OpenAPI document's schemas to JSON Schema 2020-12, fixing common mistakes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

import regex
from django.conf import settings

from tools.errors import SourceError
from tools.schemas.names import free_name, portable_name
from tools.schemas.walk import (
    ALWAYS,
    LISTED,
    Schema,
    all_branches,
    map_subschemas,
    or_null,
    types_of,
    understood,
)
from tools.text import compact

DEFINITIONS = "#/$defs/"
MAX_BRANCHES = 200  # Each link of a chain walks the rest of it, so a long one takes quadratic time.
_REFERENCE = re.compile(r'"\$ref":"([^"]*)"')
_HAS_BRANCHES = {"allOf", "anyOf", "oneOf", "discriminator"}
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list,
    "object": dict,
    "null": type(None),
}


class Unsupported(Exception):
    """Raised when an operation can't become a tool. The message is the reason for skipping it."""


class _Definition(NamedTuple):
    schema: Any
    uses: list[str]


class Translator:
    """Resolves an OpenAPI document's `$ref`s and translates its schemas, each shared one once."""

    def __init__(self, document: dict[str, Any], files: Mapping[str, Any]) -> None:
        self.document, self._files = document, files
        self._names: dict[str, str] = {}  # By reference.
        self._references: dict[str, str] = {}  # By name.
        self._definitions: dict[str, _Definition] = {}

    def resolve(self, node: Any) -> Any:
        """Follow a node's chain of `$ref`s, and return the object at the end."""
        seen = set()
        while "$ref" in node:
            if (reference := node["$ref"]) in seen:
                raise Unsupported(f"{reference} refers to itself.")
            seen.add(reference)
            node = self.lookup(reference) | {k: v for k, v in node.items() if k != "$ref"}
        return node

    def branches(self, node: Any) -> list[Schema]:
        """Return a schema together with every schema that it includes by `$ref` or `allOf`."""
        found = list(islice(all_branches(node, ALWAYS, self.lookup), MAX_BRANCHES + 1))
        if len(found) > MAX_BRANCHES:
            raise Unsupported(f"A schema takes in over {MAX_BRANCHES} others by allOf.")
        return found

    def is_read_only(self, node: Any) -> bool:
        return any(branch.get("readOnly") is True for branch in self.branches(node))

    def standalone(self, node: Schema) -> Schema:
        """Translate a tool's argument schema, with the definitions that it uses under `$defs`."""
        queue: list[str] = []
        # The root is ours: a parameter stays even if its schema is read-only in responses.
        schema = map_subschemas(node, lambda sub, _: self._translate(sub, queue))
        definitions = {}
        for name in queue:
            if name not in definitions:
                definitions[name], uses = self._definition(name)
                queue += uses
        return schema | {"$defs": definitions} if definitions else schema

    def lookup(self, reference: str) -> Any:
        """Return what one `$ref` points at, or raise `Unsupported`."""
        file, _, pointer = reference.partition("#")
        if file and file not in self._files:
            raise Unsupported(
                f"It refers to {file}. Import the document by its URL or with import_tools, "
                "or bundle it into one file."
            )
        node: Any = self._files[file] if file else self.document
        if isinstance(node, Exception):
            raise Unsupported(f"It refers to {file}. {node}")
        if not (pointer.startswith("/") or (file and not pointer)):
            raise Unsupported(f"$ref {reference} is not a JSON pointer.")
        try:
            for step in unquote(pointer).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"$ref {reference} points at nothing.") from None
        return node

    def _definition(self, name: str) -> _Definition:
        if name not in self._definitions:
            uses: list[str] = []
            # Java's generators describe the methods of Jackson's class for any JSON value.
            node = {} if name == "JsonNode" else self.lookup(self._references[name])
            schema = self._translate(node, uses)
            self._definitions[name] = _Definition(schema, uses)
        return self._definitions[name]

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            wish = portable_name(reference.rpartition("/")[2], also=".")
            name = free_name(wish, taken=self._references, salt=reference)
            self._names[reference], self._references[name] = name, reference
        return self._names[reference]

    def _translate(self, node: Any, uses: list[str], unwritable: Iterable[str] = ()) -> Any:
        if not isinstance(node, dict):
            return node is not False
        schema = _fix_common_mistakes(node)
        if "oneOf" in schema and "anyOf" not in schema and self._may_overlap(node):
            schema["anyOf"] = schema.pop("oneOf")
        # The server fills in read-only properties, even where a sibling in allOf requires them.
        unwritable = {*unwritable, *self._read_only_names(node)}
        # An object with nothing else is marked wrongly, or no request would take it.
        if writable := {n: s for n, s in properties_of(schema).items() if n not in unwritable}:
            schema["properties"] = writable
        if required := [name for name in required_by(node) if name not in unwritable]:
            schema["required"] = required
        if "$ref" in schema:
            uses.append(self._name(schema["$ref"]))
            schema["$ref"] = DEFINITIONS + uses[-1]
        schema = map_subschemas(
            schema, lambda sub, key: self._translate(sub, uses, unwritable if key in LISTED else ())
        )
        return or_null(schema) if node.get("nullable") or node.get("x-nullable") else schema

    def _may_overlap(self, union: Schema) -> bool:
        """Return whether a valid value could match two branches of a `oneOf`, and so be refused.

        Validation reads neither a discriminator nor a format, and an object that requires nothing
        matches the other branches' values too.
        """
        return "discriminator" in union or any(
            any("format" in part for part in parts)
            or (any(map(properties_of, parts)) and not any(map(required_by, parts)))
            for parts in (self.branches(branch) for branch in union["oneOf"])
        )

    def _read_only_names(self, node: Schema) -> Iterator[str]:
        if node.keys() & {"properties", "required", "allOf"}:
            for branch in self.branches(node):
                yield from (n for n, s in properties_of(branch).items() if self.is_read_only(s))


def properties_of(node: Schema) -> dict[str, Any]:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}


def required_by(node: Schema) -> list[str]:
    """Return a schema's required property names, including any marked `required: true`."""
    listed = node["required"] if isinstance(node.get("required"), list) else []
    properties = properties_of(node).items()
    marked = [name for name, s in properties if isinstance(s, dict) and s.get("required") is True]
    return list(dict.fromkeys(map(str, [*listed, *marked])))


def _fix_common_mistakes(node: Schema) -> Schema:
    """Copy a schema, correcting or dropping keywords that would wrongly refuse valid calls."""
    schema = understood(node)
    schema.pop("required", None)
    if node.get("format") == "int-or-string" or node.get("x-kubernetes-int-or-string") is True:
        schema["type"] = ["integer", "string"]
        schema.pop("format", None)
    # Meant for the whole family, but it would refuse every property that a branch declares.
    if schema.get("additionalProperties") is False and node.keys() & _HAS_BRANCHES:
        del schema["additionalProperties"]
    if _has_open_enum(node) and (known := schema.pop("enum", None)):
        listed = f"Known values: {compact(known)}"
        schema["description"] = f"{schema.get('description', '')} {listed}".strip()
    for union in schema.keys() & {"anyOf", "oneOf"}:  # How some 3.0 generators write "or null".
        schema[union] = [{"type": "null"} if b == {"nullable": True} else b for b in schema[union]]
    if "pattern" in schema and not _is_usable_pattern(schema["pattern"]):
        del schema["pattern"]
    kinds = list(dict.fromkeys("null" if k is None else str(k).lower() for k in types_of(schema)))
    values = schema.get("enum", [])
    if not kinds or not all(kind in _TYPES for kind in kinds):
        schema.pop("type", None)
    elif not values or any(isinstance(v, _TYPES[kind]) for v in values for kind in kinds):
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds
    elif kinds == ["array"]:  # The values were meant for its items.
        schema["items"] = {"enum": schema.pop("enum")}
    elif kinds == ["string"]:  # Their quotes were forgotten.
        schema["enum"] = [value if value is None else compact(value) for value in values]
    else:
        del schema["type"]
    return schema


def _has_open_enum(node: Schema) -> bool:
    """Return whether a Stripe or Azure extension says that values outside the enum are allowed."""
    azure = node.get("x-ms-enum")
    is_open = isinstance(azure, dict) and azure.get("modelAsString") is True
    return is_open or node.get("x-stripeBypassValidation") is True


def _is_usable_pattern(pattern: str) -> bool:
    """Return whether a regex compiles and is not written between slashes, as in JavaScript."""
    try:
        return bool(regex.compile(pattern)) and not pattern.startswith(("/^", r"/\A"))
    except regex.error:
        return False


def check_expansion(inputs: Iterable[Any], lookup: Callable[[str], Any]) -> None:
    """Raise `SourceError` if the operations' inputs would be too large with `$ref`s expanded."""

    @cache
    def weigh(reference: str) -> tuple[int, set[str]]:
        try:
            return _size_and_references(lookup(reference))
        except Unsupported:  # Its operations will be skipped, with this reason.
            return 0, set()

    total, limit = 0, settings.TOOLCRIB_MAX_EXPANDED_CHARACTERS
    for own, seen in map(_size_and_references, inputs):
        total += own
        queue = list(seen)
        for characters, references in map(weigh, queue):
            total += characters
            queue += references - seen
            seen |= references
        if total > limit:
            setting = "TOOLCRIB_MAX_EXPANDED_CHARACTERS"
            raise SourceError(f"Its $refs expand past the limit of {limit:,} ({setting}).")


def _size_and_references(node: Any) -> tuple[int, set[str]]:
    try:
        text = compact(node)
    except (TypeError, RecursionError):  # Not JSON, which translating reports.
        return 0, set()
    return len(text), set(_REFERENCE.findall(text))
