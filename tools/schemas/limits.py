"""Checking a call's arguments against a rule's limits, which are JSON Schemas by argument name."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from jsonschema import Draft202012Validator
from referencing.exceptions import Unresolvable

from tools.schemas.validation import Checker, declared_properties, root_branches, validate_schema
from tools.schemas.walk import BOUNDS, Schema, map_subschemas
from tools.text import as_list, compact

Limits = Mapping[str, Any]
Binding = Mapping[str, Any]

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
    """Raise `ValidationError` if a limit's schema has an unknown keyword, at any depth."""
    if isinstance(schema, dict):
        if unknown := sorted(set(schema) - _KEYWORDS):
            raise ValidationError(f"For {argument}, “{unknown[0]}” would check nothing.")
        map_subschemas(schema, lambda inner, _: _refuse_unknown_keywords(inner, argument))
    return schema


def plain_name(name: str) -> str:
    """Normalize an argument's name, so that repoId, repo_id and Repo-Id[] compare equal."""
    return re.sub(r"(?<=\w)[-_. ]+(?=\w)|\[\d*\]$", "", name.strip()).casefold()


def argument_names(schema: Schema, binding: Binding) -> frozenset[str]:
    """The normalized names of a tool's arguments, both as declared and as sent to the service."""
    return frozenset([*map(plain_name, declared_properties(schema)), *sent_names(schema, binding)])


def sent_names(schema: Schema, binding: Binding) -> Counter[str]:
    """Count a tool's arguments and body fields by the normalized name that each is sent under."""
    names = [_sent_name(name, binding) for name in declared_properties(schema)]
    return Counter(map(plain_name, [*names, *_body_fields(schema, binding)]))


def problems_with(
    arguments: dict[str, Any], limits: Limits, schema: Schema, binding: Binding
) -> list[str]:
    """List how the arguments break a rule's limits. Omitting a limited argument breaks them too."""
    values, missing = list(_sent_values(arguments, binding)), []
    given, typed = dict[str, Any](), dict[str, Any]()
    for limited, limit in limits.items():
        plain = plain_name(limited)
        found = {
            label: value
            for label, name, value in values
            # An argument that the rule names has its own limit, whatever it is sent as.
            if label == limited
            or (label not in limits and plain in (plain_name(label), plain_name(name)))
        }
        if _is_omitted(limited, found, arguments, schema, binding):
            missing.append(f"{limited!r} must be given.")
        given |= found
        for label in found:
            typed[label] = {"allOf": [typed.get(label, True), _with_implied_type(limit)]}
    if missing or not given:
        return missing
    return Checker({"properties": typed, "additionalProperties": True}).problems(given)


def _is_omitted(
    limited: str, found: dict[str, Any], arguments: dict[str, Any], schema: Schema, binding: Binding
) -> bool:
    """Whether the call leaves out an argument that its tool has and a rule limits."""
    plain = plain_name(limited)
    if limited in declared_properties(schema):
        return arguments.get(limited) is None
    if plain in map(plain_name, _body_fields(schema, binding)):
        records = as_list(arguments.get(binding["whole_body"]))
        return not all(
            isinstance(record, dict)
            and any(plain_name(key) == plain and record[key] is not None for key in record)
            for record in records
        )
    return plain in argument_names(schema, binding) and all(v is None for v in found.values())


def _sent_values(arguments: dict[str, Any], binding: Binding) -> Iterator[tuple[str, str, Any]]:
    """Yield (label, name as sent, value) for each argument and each field sent separately."""
    for argument, value in arguments.items():
        name = _sent_name(argument, binding)
        yield argument, name, value
        style = binding.get("parameters", {}).get(argument, {})
        in_query = style.get("in") == "query" or ("method" in binding and "body" not in binding)
        if argument == binding.get("whole_body"):
            for n, record in enumerate(as_list(value)):
                for key, item in _fields_set_by(record, binding).items():
                    yield f"{argument}[{n}].{key}", key, item
        elif isinstance(value, dict) and (in_query or style.keys() & {"style", "explode"}):
            for key, item in value.items():  # A query or a form spreads an object out.
                is_deep = style.get("style") == "deepObject"
                yield f"{argument}.{key}", f"{name}[{key}]" if is_deep else key, item


def _fields_set_by(record: Any, binding: Binding) -> dict[str, Any]:
    """Return the top-level fields that a request body's object or JSON Patch step sets."""
    if not isinstance(record, dict):
        return {}
    if "json-patch" not in binding.get("body", ""):
        return record
    _, *steps = str(record.get("path")).split("/")
    value = record.get("value") if record.get("op") in ("add", "replace", "test") else None
    if not steps:
        return value if isinstance(value, dict) else {}
    return {steps[0]: None if steps[1:] else value}


def _sent_name(argument: str, binding: Binding) -> str:
    return str(binding.get("parameters", {}).get(argument, {}).get("name", argument))


def _body_fields(schema: Schema, binding: Binding) -> set[str]:
    """The field names in the schema of the argument that is sent as the whole request body."""
    if (body := declared_properties(schema).get(binding.get("whole_body", ""))) is None:
        return set()
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    with suppress(Unresolvable):
        items = [b["items"] for b in root_branches(shared | {"allOf": [body]}) if "items" in b]
        return set(declared_properties(shared | {"allOf": [body, *items]}))
    return set()


def _with_implied_type(schema: Any, keyword: str = "") -> Any:
    """Add to a schema the `type` that its keywords imply, such as string for `pattern`.

    JSON Schema lets any list pass a `pattern`, and any text pass a `maximum`. Under `not`, `if` and
    `oneOf`, a stricter schema could let more through, so those are left as written.
    """
    if not isinstance(schema, dict) or keyword in ("not", "if", "oneOf"):
        return schema
    implied = [kind for kind, keywords in _ABOUT.items() if not keywords.isdisjoint(schema)]
    return ({"type": implied} if implied else {}) | map_subschemas(schema, _with_implied_type)


def describe(limits: Limits, names: Collection[str]) -> list[str]:
    """Write a sentence for the model about each limit on one of a tool's `argument_names`."""
    return [
        f"Always give {name}. For this user it must fit {compact(limit)}."
        for name, limit in limits.items()
        if plain_name(name) in names
    ]
