"""Walking a JSON Schema without mistaking a property's name, or a default value, for a keyword."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from tools.text import as_list, compact

Schema = dict[str, Any]

ONE = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
NAMED = {"properties", "patternProperties", "dependentSchemas"}
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
# The keywords whose subschemas describe the same value as the schema that holds them.
ALWAYS = ("$ref", "allOf")
CHOICES = ("anyOf", "oneOf")
CONDITIONAL = ("then", "else", "dependentSchemas")
_COUNTS = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")]
_VALUE_TYPES: dict[str, Any] = {
    **dict.fromkeys(("$ref", "title", "description", "format", "pattern"), str),
    **dict.fromkeys(("uniqueItems", "deprecated"), bool),
    **dict.fromkeys(("const", "default"), object),
    **dict.fromkeys((*BOUNDS, "multipleOf"), int | float),
    **dict.fromkeys(_COUNTS, int),
    **dict.fromkeys(ONE, dict | bool),
    **dict.fromkeys((*LISTED, "enum", "required"), list),
    **dict.fromkeys((*NAMED, "dependentRequired"), dict),
    "type": str | list,
}


def map_subschemas(schema: Schema, change: Callable[[Any, str], Any]) -> Schema:
    """Copy a schema, with `change(subschema, keyword)` in place of each direct subschema."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in ONE:
            copy[keyword] = change(value, keyword)
        elif keyword in LISTED:
            copy[keyword] = [change(item, keyword) for item in value]
        elif keyword in NAMED:
            copy[keyword] = {name: change(item, keyword) for name, item in value.items()}
    return copy


def direct_branches(
    schema: Schema, keywords: Collection[str], lookup: Callable[[str], Any]
) -> list[Any]:
    """List a schema's direct subschemas under these keywords, resolving `$ref` with `lookup`."""
    found: list[Any] = []
    for keyword in keywords:
        value: Any = schema.get(keyword)
        if not isinstance(value, _VALUE_TYPES[keyword]):
            continue
        if keyword == "$ref":
            found.append(lookup(value))
        else:
            found += value if keyword in LISTED else value.values() if keyword in NAMED else [value]
    return found


def all_branches(
    schema: Any, keywords: Collection[str], lookup: Callable[[str], Any]
) -> Iterator[Schema]:
    """Yield a schema and every subschema reachable through these keywords, each once."""
    queue, seen = [schema], set()
    for branch in queue:
        if isinstance(branch, dict) and id(branch) not in seen:
            seen.add(id(branch))
            yield branch
            queue += direct_branches(branch, keywords, lookup)


def understood(schema: Schema) -> Schema:
    """Copy a schema with only its known, well-formed keywords, in their 2020-12 form."""
    schema = dict(schema)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return {
        key: value
        for key, value in schema.items()
        if isinstance(value, _VALUE_TYPES.get(key, ()))
        and (value != [] or key in ("const", "default"))
    }


def types_of(schema: Schema) -> list[Any]:
    return as_list(schema.get("type", []))


def or_null(schema: Schema) -> Schema:
    """Widen a schema so that it also accepts null."""
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const", "not"}:
        about: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
        rest = {key: value for key, value in schema.items() if key not in about}
        return {"anyOf": [rest, {"type": "null"}], **about}
    schema = dict(schema)
    if "type" in schema and "null" not in types_of(schema):
        schema["type"] = [*types_of(schema), "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"] = [*schema["enum"], None]
    return schema


def combined(keyword: str, schemas: list[Any]) -> Any:
    """Join schemas under `allOf` or `anyOf`. If they are all the same, return just one."""
    distinct = list({compact(schema): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}
