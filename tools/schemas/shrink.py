"""Shortens a schema for the model, by dropping needless keywords and, if need be, deep detail."""

import re
from collections import Counter
from typing import Any

from django.conf import settings
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from tools.schemas.names import free_name, portable_name
from tools.schemas.spec import estimate_tokens
from tools.schemas.walk import (
    BOUNDS,
    Schema,
    map_subschemas,
    or_null,
    types_of,
    understood,
)
from tools.text import compact

_NUMBER_FORMAT = re.compile(r"u?int\d*|float|double")
_WORD_LIMITS = {
    sign * 2**bits - less for sign in (1, -1) for bits in (31, 32, 53, 63, 64) for less in (0, sign)
}

# A step into a value counts as a level, and one into a branch or a $ref as a tenth of a level.
LEVEL = 10
_INTO_A_VALUE = {"properties", "patternProperties", "additionalProperties", "items", "prefixItems"}
# Levels of structure and of descriptions, tried in turn until the schema fits.
_DETAIL = [(12, 12), (12, 3), (12, 2), (12, 1), (6, 1), (4, 1), (3, 1), (2, 1), (1, 1)]
INLINED_CHARACTERS = 100  # Shorter than this, a definition is clearer repeated than referred to.


def lean(schema: Any, *, within: Schema) -> Schema:
    """Shorten a schema until it fits the token limit. Its `$ref`s are resolved in `within`."""
    for structure, descriptions in _DETAIL:
        result = _Rewrite(within, structure=structure, descriptions=descriptions).of(schema)
        if estimate_tokens(compact(result)) <= settings.TOOLCRIB_SCHEMA_TOKENS:
            break
    return result


def lookup(reference: str, root: Schema) -> Any:
    try:
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
        return resolver.lookup(reference).contents
    except (Unresolvable, ValueError):
        return {}  # Relative to an inner $id. Anything may be written there; validation judges it.


class _Rewrite:
    """Shortens a schema to a given depth, and inlines definitions that are short or used once."""

    def __init__(self, root: Schema, *, structure: int, descriptions: int) -> None:
        self._root, self._structure, self._descriptions = root, structure, descriptions
        self._names: dict[str, str] = {}  # By reference.
        self._waiting: list[tuple[str, int]] = []
        self._uses: Counter[str] = Counter()
        self._stripped: dict[str, Schema] = {}
        self._inlined: set[str] = set()

    def of(self, schema: Any) -> Schema:
        stripped = self._strip(schema, 0) or {}
        for reference, depth in self._waiting:
            target = self._strip(lookup(reference, self._root), depth + 1)
            self._stripped[self._names[reference]] = target or {}
        self._inlined = {n for n, s in self._stripped.items() if self._uses[n] == 1 or _is_short(s)}
        result: Schema = self._finish(stripped)
        for name, definition in self._stripped.items():
            if name not in self._inlined:
                result.setdefault("$defs", {})[name] = self._finish(definition)
        return result

    def _strip(self, node: Any, depth: int) -> Any:
        if not isinstance(node, dict):
            return {} if node else False
        node = understood(node)
        schema = {key: value for key, value in node.items() if _is_needed(key, value)}
        # In words, since each provider's engine refuses some patterns, and the request with them.
        if pattern := schema.pop("pattern", ""):
            schema["description"] = (
                f"{schema.get('description', '')} Must match /{pattern}/".strip()
            )
        if depth // LEVEL > self._descriptions:
            schema.pop("description", None)
        if depth // LEVEL > self._structure:
            return {"type": schema["type"]} if "type" in schema else {}
        if depth // LEVEL == self._structure and schema.pop("properties", None):
            schema["additionalProperties"] = True
        if "$ref" in schema:
            schema["$ref"] = self._refer(schema["$ref"], depth)
        if titles := _titles_of_constants(node):
            del schema["oneOf" if node.get("oneOf") else "anyOf"]
            schema["enum"] = [value for value, _ in titles]
            meanings = "; ".join(f"{compact(value)}: {title}" for value, title in titles if title)
            if meanings:
                schema["description"] = f"{schema.get('description', '')} {meanings}".strip()
        return map_subschemas(
            schema,
            lambda sub, key: self._strip(sub, depth + (LEVEL if key in _INTO_A_VALUE else 1)),
        )

    def _refer(self, reference: str, depth: int) -> str:
        if reference not in self._names:
            wish = portable_name(reference.rpartition("/")[2].strip("#") or "arguments")
            self._names[reference] = free_name(wish, taken=self._uses, salt=reference)
            self._waiting.append((reference, depth))
        self._uses[self._names[reference]] += 1
        return self._names[reference]

    def _finish(self, node: Any, keyword: str = "") -> Any:
        if node is False:
            return node
        schema = map_subschemas(node, self._finish)
        if name := schema.pop("$ref", None):
            if name in self._inlined:
                return _simplified(_joined(schema, self._finish(self._stripped[name])))
            schema["$ref"] = f"#/$defs/{name}"
        return _simplified(schema)


def _is_short(definition: Schema) -> bool:
    text = compact(definition)
    return len(text) < INLINED_CHARACTERS and '"$ref"' not in text


def _is_needed(keyword: str, value: Any) -> bool:
    if keyword in BOUNDS:
        return value not in _WORD_LIMITS
    match keyword:
        case "format":
            return not _NUMBER_FORMAT.fullmatch(value)
        case "title":
            return False
        case "propertyNames":
            return bool(value != {"type": "string"})
        case "description" | "uniqueItems" | "deprecated" | "minLength" | "minItems":
            return bool(value)
    return True


def _titles_of_constants(node: Schema) -> list[tuple[Any, str]]:
    """List (value, title) for a schema that is a union of constants. [] for any other."""
    branches = node.get("oneOf") or node.get("anyOf") or []
    if not all(isinstance(branch, dict) and "const" in branch for branch in branches):
        return []
    return [(b["const"], _meaning(b)) for b in branches]


def _meaning(branch: Schema) -> str:
    title = str(branch.get("title", ""))
    says_more = title and title.lower() != str(branch["const"]).lower()
    return title if says_more else str(branch.get("description", ""))


def _joined(schema: Schema, other: Schema) -> Schema:
    """Merge two schemas into one that requires both. The first one's description wins."""
    shared = (schema.keys() & other.keys()) - {"description", "default"}
    if any(schema[key] != other[key] for key in shared):
        return schema | {"allOf": [*schema.get("allOf", []), other]}
    about = dict.fromkeys(s["description"] for s in (schema, other) if "description" in s)
    # The second may explain an enum's values, which the first does not.
    described = {"description": " ".join(about)} if "enum" in other and about else {}
    return other | schema | described


def _simplified(schema: Schema) -> Schema:
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")  # What told the branches apart may be stripped.
    if "anyOf" in schema:
        nested = (b["anyOf"] if b and b.keys() == {"anyOf"} else [b] for b in schema["anyOf"])
        schema["anyOf"] = [branch for branches in nested for branch in branches]
    for keyword in ("anyOf", "allOf"):
        if keyword in schema:
            schema = _without_wrapper(schema, keyword)
    if "default" in schema and schema["default"] is None:
        del schema["default"]
    if "properties" in schema:
        schema["properties"] = {n: s for n, s in schema["properties"].items() if s is not False}
        if schema.get("additionalProperties") is False:
            del schema["additionalProperties"]
    if schema.get("additionalProperties") == {}:
        schema["additionalProperties"] = True
    if "array" in types_of(schema) and not schema.get("items"):
        schema["items"] = {}  # OpenAI refuses an array without it.
    return schema


def _without_wrapper(schema: Schema, keyword: str) -> Schema:
    """Replace an `anyOf` or `allOf` that has one branch, apart from null, with that branch."""
    branches = schema[keyword]
    real = [b for b in branches if keyword == "allOf" or b != {"type": "null"}]
    if len(real) != 1 or real[0] is False:
        return schema
    rest = {key: value for key, value in schema.items() if key != keyword}
    # Where null is the default, leaving the argument out says the same.
    nullable = len(branches) > 1 and schema.get("default", True) is not None
    return _joined(rest, or_null(real[0]) if nullable else real[0])
