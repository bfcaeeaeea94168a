"""Rewrites a tool's schema into a form that every provider accepts.

Providers want a plain object with simple keys at the root, and one bad schema fails a whole
request. What is sent may therefore allow more than the tool does: the full schema judges the call.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tools.schemas.names import free_name, portable_name
from tools.schemas.shrink import lean, lookup
from tools.schemas.walk import (
    ALWAYS,
    CHOICES,
    CONDITIONAL,
    Schema,
    combined,
    direct_branches,
    understood,
)
from tools.text import compact

MAX_ROOT_DEPTH = 32
MAX_CHOICES_SPELLED_OUT = 12


@dataclass(frozen=True)
class Portable:
    """A schema as it is sent to providers, and the arguments that had to be renamed in it."""

    schema: Schema
    renamed: Mapping[str, str] = field(default_factory=dict)  # The model's key to the tool's.

    def restore(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Rename a model's arguments back to the names in the tool's own schema."""
        # Given under both names, an argument keeps both: neither value may be dropped unseen.
        back = {key: name for key, name in self.renamed.items() if name not in arguments}
        return {back.get(key, key): value for key, value in arguments.items()}


class _Shape(NamedTuple):
    """The top-level properties that a schema declares, gathered from all its branches."""

    properties: dict[str, list[Any]]  # Each branch's version of each.
    required: list[str]
    choices: list[list["_Shape"]]  # The branches of each anyOf and oneOf.
    extras: Schema

    def schema_of(self, name: str) -> Any:
        return combined("anyOf" if self.choices else "allOf", self.properties[name])


def make_portable(schema: Schema, *, hidden: Collection[str] = ()) -> Portable:
    shape = _shape(schema, schema, {})
    keys = _keys([*shape.properties, *shape.required])
    left_out = _optional(shape).intersection(hidden) if hidden else ()
    properties = {keys[n]: shape.schema_of(n) for n in shape.properties if n not in left_out}
    advice = [schema.get("description"), *(_advice(c, keys, left_out) for c in shape.choices)]
    root = {
        "type": "object",
        "description": " ".join(filter(None, advice)),
        "properties": properties,
        "required": [keys[name] for name in shape.required],
        **shape.extras,
    }
    renamed = {key: name for name, key in keys.items() if key != name}
    return Portable(lean(root, within=schema), renamed)


def optional_fields(schema: Schema) -> dict[str, Any]:
    """Map each optional top-level argument of a schema to its shortened schema."""
    shape = _shape(schema, schema, {})
    optional = _optional(shape)
    return {n: lean(shape.schema_of(n), within=schema) for n in shape.properties if n in optional}


def _optional(shape: _Shape) -> set[str]:
    return shape.properties.keys() - set(shape.required)


def _keys(names: list[str]) -> dict[str, str]:
    keys, taken = {}, set(names)
    for name in dict.fromkeys(names):
        key = portable_name(name, also=".")
        keys[name] = key if key == name else free_name(key, taken=taken, salt=name)
        taken.add(keys[name])
    return keys


def _shape(node: Any, root: Schema, seen: dict[int, _Shape], depth: int = 0) -> _Shape:
    nothing = _Shape({}, [], [], {})
    if not isinstance(node, dict) or depth > MAX_ROOT_DEPTH:
        return nothing
    if id(node) in seen:
        return seen[id(node)]
    seen[id(node)] = nothing  # What a branch that refers back to this one adds.

    def shapes(*keywords: str) -> list[_Shape]:
        branches = direct_branches(node, keywords, lambda reference: lookup(reference, root))
        return [_shape(branch, root, seen, depth + 1) for branch in branches]

    own = understood(node)
    properties = {name: [schema] for name, schema in own.get("properties", {}).items()}
    extras: Schema = {k: own[k] for k in ("additionalProperties", "patternProperties") if k in own}
    parts = [_Shape(properties, own.get("required", []), [], extras)]
    parts += shapes(*ALWAYS)
    parts += [_either(shapes(key)) for key in CHOICES if own.get(key)]
    if conditional := shapes(*CONDITIONAL):
        maybe = _gather(conditional)
        known = {name for part in parts for name in part.properties}
        parts.append(nothing._replace(properties={n: maybe[n] for n in maybe if n not in known}))
    seen[id(node)] = parts[0] if len(parts) == 1 else _all(parts)
    return seen[id(node)]


def _all(parts: list[_Shape]) -> _Shape:
    return _Shape(
        _gather(parts),
        list(dict.fromkeys(name for part in parts for name in part.required)),
        list({id(choice): choice for part in parts for choice in part.choices}.values()),
        {key: value for part in parts for key, value in part.extras.items() if value is not False},
    )


def _either(branches: list[_Shape]) -> _Shape:
    always = [n for n in branches[0].required if all(n in other.required for other in branches)]
    return _all(branches)._replace(required=always, choices=[branches])


def _gather(parts: list[_Shape]) -> dict[str, list[Any]]:
    versions: dict[str, dict[int, Any]] = defaultdict(dict)
    for part in parts:
        for name, schemas in part.properties.items():
            versions[name] |= {id(schema): schema for schema in schemas}
    return {name: list(distinct.values()) for name, distinct in versions.items()}


def _advice(branches: list[_Shape], keys: dict[str, str], left_out: Collection[str]) -> str:
    """Describe a union's alternatives in words, since providers refuse a union at the root."""

    def spell(branch: _Shape, name: str) -> str:
        schema = branch.properties.get(name, [None])[-1]
        own = understood(schema) if isinstance(schema, dict) else {}
        values = own.get("enum", [own.get("const")])
        fixed = f"={compact(values[0])}" if len(values) == 1 and values[0] is not None else ""
        return keys.get(name, name) + fixed + ("" if name in branch.required else "?")

    sets = dict.fromkeys(
        ", ".join(
            spell(b, n) for n in {**b.properties, **dict.fromkeys(b.required)} if n not in left_out
        )
        for b in branches
    )
    if not 1 < len(sets) <= MAX_CHOICES_SPELLED_OUT:
        return ""
    return f"Give one of these sets of arguments (? is optional): ({') or ('.join(sets)})."
