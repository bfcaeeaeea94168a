"""A rule's limits on arguments: a JSON Schema for each argument's name."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from jsonschema import Draft202012Validator

from tools.schemas.validation import Checker, root_branches, validate_schema
from tools.schemas.walk import BOUNDS, map_subschemas
from tools.text import compact

Limits = Mapping[str, Any]

# `format` is left out because nothing checks it.
_KEYWORDS = {*Draft202012Validator.VALIDATORS, "then", "else", "description"} - {"format"}
# The keywords that check only values of one type.
_ABOUT = {
    "string": {"pattern", "minLength", "maxLength"},
    "number": {*BOUNDS, "multipleOf"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems"},
    "object": {"properties", "required", "additionalProperties", "propertyNames"},
}


def validate_limits(limits: Any) -> None:
    if not isinstance(limits, dict):
        raise ValidationError("Give an object, with a JSON Schema for each argument.")
    validate_schema({"properties": limits})
    for name, schema in limits.items():
        _refuse_unknown_keywords(schema, name)


def _refuse_unknown_keywords(schema: Any, argument: str) -> Any:
    """Raise for a keyword that JSON Schema would ignore: a misspelled limit allows anything."""
    if isinstance(schema, dict):
        if unknown := sorted(set(schema) - _KEYWORDS):
            raise ValidationError(f"For {argument}, “{unknown[0]}” would check nothing.")
        map_subschemas(schema, lambda inner, _: _refuse_unknown_keywords(inner, argument))
    return schema


def declared_arguments(schema: dict[str, Any]) -> set[str]:
    return {name for branch in root_branches(schema) for name in branch.get("properties", ())}


def problems_with(arguments: dict[str, Any], limits: Limits, schema: dict[str, Any]) -> list[str]:
    """List how the arguments break a rule's limits. Omitting a limited argument breaks them too."""
    needed = declared_arguments(schema).intersection(limits)
    missing = [f"{name!r} must be given." for name in sorted(needed) if arguments.get(name) is None]
    # Many services read `Repo` as `repo`, so a limit holds for every spelling that is given.
    typed = {
        name: _with_implied_type(limit)
        for limited, limit in limits.items()
        for name in arguments
        if name == limited or (name not in limits and name.casefold() == limited.casefold())
    }
    checker = Checker({"properties": typed, "additionalProperties": True})
    return missing or checker.problems(arguments)


def _with_implied_type(schema: Any, keyword: str = "") -> Any:
    """Add to a schema the `type` that its keywords imply, such as string for `pattern`.

    JSON Schema lets any list pass a `pattern`, and any text pass a `maximum`. Under `not`, `if` and
    `oneOf`, a stricter schema could let more through, so those are left as written.
    """
    if not isinstance(schema, dict) or keyword in ("not", "if", "oneOf"):
        return schema
    implied = [kind for kind, keywords in _ABOUT.items() if not keywords.isdisjoint(schema)]
    return ({"type": implied} if implied else {}) | map_subschemas(schema, _with_implied_type)


def describe(limits: Limits, schema: dict[str, Any]) -> list[str]:
    """Write a sentence for the model about each limit on an argument that the schema declares."""
    declared = declared_arguments(schema)
    return [
        f"Always give {name}. For this user it must fit {compact(limit)}."
        for name, limit in limits.items()
        if name in declared
    ]
