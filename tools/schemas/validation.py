"""Checking a schema, and checking arguments against one."""

import math
import threading
import time
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, cached_property
from itertools import islice
from types import SimpleNamespace
from typing import Any

import regex
from django.core.exceptions import ValidationError
from jsonschema import Draft202012Validator, FormatChecker, _keywords, _legacy_keywords, _utils
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.exceptions import ValidationError as Mismatch
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from tools.schemas.walk import ALWAYS, CHOICES, CONDITIONAL, all_branches
from tools.text import as_list

CHECK_SECONDS = 1.0  # Of CPU, for one call's arguments.
PROBLEMS_SHOWN = 5

_check = threading.local()


def _seconds_left() -> float:
    left: float = getattr(_check, "deadline", math.inf) - time.thread_time()
    if left <= 0:
        raise TimeoutError
    return min(left, CHECK_SECONDS)


def _search(pattern: str, text: str) -> Any:
    return regex.search(pattern, text, timeout=_seconds_left(), concurrent=True)


# Four keywords match patterns, through `re`, which can backtrack for ever and lacks \p{L}.
# jsonschema has no hook for the engine, so it is swapped where they look it up.
for _module in (_keywords, _legacy_keywords, _utils):
    vars(_module)["re"] = SimpleNamespace(search=_search)

_formats = FormatChecker(formats=())
_formats.checks("regex", regex.error)(lambda p: not isinstance(p, str) or bool(regex.compile(p)))


def _dialect(schema: dict[str, Any]) -> type[Validator]:
    return validator_for(schema, default=Draft202012Validator)


@cache
def _validator_class(dialect: Any) -> Any:
    """Build a jsonschema validator class for the dialect, with a CPU deadline at every keyword.

    It replaces `uniqueItems`, which took quadratic time, and `multipleOf`, since in floating
    point 19.99 is no multiple of 0.01.
    """

    def timed(keyword: Any) -> Any:
        def check(*arguments: Any) -> Any:
            _seconds_left()
            return keyword(*arguments)

        return check

    def unique(validator: Any, wanted: bool, items: Any, schema: Any) -> Iterator[Mismatch]:
        if wanted and isinstance(items, list) and len(set(map(_hashable, items))) < len(items):
            yield Mismatch("the items must all be different")

    def multiple(validator: Any, step: Any, number: Any, schema: Any) -> Iterator[Mismatch]:
        if validator.is_type(number, "number") and Fraction(str(number)) % Fraction(str(step)):
            yield Mismatch(f"{number} is not a multiple of {step}")

    keywords = dialect.VALIDATORS | {"uniqueItems": unique, "multipleOf": multiple}
    return extend(dialect, {name: timed(k) for name, k in keywords.items()})  # type: ignore[no-untyped-call]


def _hashable(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return "list", *map(_hashable, value)
    return isinstance(value, bool), value  # In JSON, true is not 1.


def _resource(schema: dict[str, Any]) -> Resource[Any]:
    return Resource.from_contents(schema, default_specification=DRAFT202012)


def validate_schema(schema: Any) -> None:
    """Raise `ValidationError` unless this is a valid JSON Schema for an object of arguments."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValidationError("The schema must be a JSON Schema object.")
    if "object" not in as_list(schema.get("type", "object")):
        raise ValidationError('The schema\'s "type" must be "object": arguments have names.')
    try:
        _dialect(schema).check_schema(schema, format_checker=_formats)  # type: ignore[call-arg]
        root = _resource(schema)
        _check_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        raise ValidationError(f"Invalid schema at {_describe(error)}") from None
    except RecursionError:
        raise ValidationError("The schema is nested too deeply.") from None


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    reference = isinstance(resource.contents, dict) and resource.contents.get("$ref")
    if isinstance(reference, str):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValidationError(f"$ref {reference} points at nothing in this schema.") from None
    for child in resource.subresources():
        _check_references(child, resolver.in_subresource(child))


def root_branches(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the schema, and each subschema that also describes its top-level object."""
    resolver = Registry().resolver_with_root(_resource(schema))
    keywords = (*ALWAYS, *CHOICES, *CONDITIONAL)
    return all_branches(schema, keywords, lambda reference: resolver.lookup(reference).contents)


def declared_properties(schema: dict[str, Any]) -> dict[str, Any]:
    """Map each top-level property that a schema declares, in any branch, to its subschema."""
    return {n: s for b in root_branches(schema) for n, s in b.get("properties", {}).items()}


class Checker:
    """Validates arguments against a schema, and words each problem so that a model can fix it."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        # With an empty registry, a remote $ref is an error and never a request.
        # Without $schema, a $ref to the root doesn't switch back to the plain dialect.
        rules = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
        self._validator = _validator_class(_dialect(schema))(rules, registry=Registry())

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        _check.deadline = time.thread_time() + CHECK_SECONDS
        try:
            errors = islice(self._validator.iter_errors(arguments), PROBLEMS_SHOWN)
            return [*self._undeclared(arguments), *(_describe(best_match([e])) for e in errors)]
        except TimeoutError:
            return ["They took too long to check. Send simpler or fewer values."]
        except (Unresolvable, RecursionError, OverflowError, regex.error):
            return ["These arguments could not be checked against the tool's schema."]
        finally:
            del _check.deadline

    @cached_property
    def _top_level(self) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The subschemas that describe the top-level object, and the properties they declare."""
        return list(root_branches(self._schema)), declared_properties(self._schema)

    def _undeclared(self, arguments: dict[str, Any]) -> list[str]:
        """Return an error message, in a list, for any arguments that the schema doesn't declare.

        JSON Schema allows extras by default, but ignoring a misnamed filter widens a query.
        """
        branches, declared = self._top_level
        extras = ("additionalProperties", "unevaluatedProperties")
        if not declared or any(b.get(key, False) is not False for b in branches for key in extras):
            return []
        patterns = [pattern for b in branches for pattern in b.get("patternProperties", ())]
        unknown = [
            name
            for name in arguments
            if name not in declared and not any(_search(pattern, name) for pattern in patterns)
        ]
        if not unknown:
            return []
        names = ", ".join(repr(name[:64]) for name in unknown[:PROBLEMS_SHOWN])
        return [f"Unknown argument {names}. This tool takes: {', '.join(declared)}."]


def _describe(error: Mismatch | SchemaError) -> str:
    # The message quotes the value, which may be huge; what was expected comes at its end.
    text = error.message
    return f"{error.json_path}: {text if len(text) <= 600 else f'{text[:150]} … {text[-450:]}'}"
