"""Rewrites tools for Gemini, which refuses a request for a name or a `type` that others take."""

from collections.abc import Sequence
from typing import Any

from tools.schemas.names import MAX_LENGTH, free_name
from tools.schemas.spec import ToolSpec
from tools.schemas.walk import map_subschemas

# The keywords that Gemini wants beside the type that they apply to.
_KEYWORDS_OF = {
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "object": ("properties", "required", "additionalProperties"),
}


def aliases(tools: Sequence[ToolSpec]) -> dict[str, str]:
    """Give each tool whose name Gemini refuses an alias, and return the aliases by real name.

    Such a name starts with a digit or a dash, and its alias with `_`.
    """
    taken, names = {tool.name for tool in tools}, {}
    for name in (tool.name for tool in tools if tool.name[0] in "-0123456789"):
        names[name] = free_name(f"_{name}"[:MAX_LENGTH], taken=taken, salt=name)
        taken.add(names[name])
    return names


def without_type_lists(schema: Any) -> Any:
    """Copy a schema, with each list of types written as an `anyOf`."""
    if not isinstance(schema, dict):
        return schema
    schema = map_subschemas(schema, lambda subschema, _: without_type_lists(subschema))
    if not isinstance(kinds := schema.get("type"), list):
        return schema
    del schema["type"]
    if "anyOf" in schema:  # There is room for only one. The full schema still judges the call.
        return schema
    about = {key: schema.pop(key) for key in ("description", "title", "default") if key in schema}
    if "enum" in schema:
        schema["enum"] = [value for value in schema["enum"] if value is not None]
    return {"anyOf": [_branch(kind, schema) for kind in kinds], **about}


def _branch(kind: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Narrow a schema to one type, leaving out the keywords that belong to other types."""
    foreign = {key for other, keys in _KEYWORDS_OF.items() if other != kind for key in keys}
    own = {} if kind == "null" else {k: v for k, v in schema.items() if k not in foreign}
    return {"type": kind, **own}
