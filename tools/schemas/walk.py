"""Walking a JSON Schema without mistaking a property's name, or a default value, for a keyword."""

from collections.abc import Callable
from typing import Any

from tools.text import compact

Schema = dict[str, Any]

ONE = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
NAMED = {"properties", "patternProperties", "dependentSchemas"}
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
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
    """A copy with `change(subschema, keyword)` in place of each direct subschema."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in ONE:
            copy[keyword] = change(value, keyword)
        elif keyword in LISTED:
            copy[keyword] = [change(item, keyword) for item in value]
        elif keyword in NAMED:
            copy[keyword] = {name: change(item, keyword) for name, item in value.items()}
    return copy


def understood(schema: Schema) -> Schema:
    """The well-formed keywords that describe a value, as 2020-12 writes them."""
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
    kind = schema.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def or_null(schema: Schema) -> Schema:
    """A schema that also accepts null."""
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
    """`allOf` or `anyOf` the schemas, or the schema itself if they are all the same."""
    distinct = list({compact(schema): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}
