"""What a schema lets through, where JSON Schema's defaults or its library would mislead."""

import pytest

from tools.schemas.validation import Checker

NAMED = {"properties": {"a": {}}}


@pytest.mark.parametrize(
    ("schema", "allowed"),
    [
        (NAMED, False),
        ({"allOf": [NAMED]}, False),
        ({"$ref": "#/$defs/it", "$defs": {"it": NAMED}}, False),
        ({"properties": {}}, True),
        (NAMED | {"additionalProperties": True}, True),
        (NAMED | {"additionalProperties": {"type": "integer"}}, True),
        (NAMED | {"patternProperties": {"^b": {}}}, True),
        ({"anyOf": [NAMED, {"properties": {"b": {}}}]}, True),
    ],
)
def test_an_undeclared_argument_needs_the_schemas_express_leave(schema, allowed):
    assert (Checker(schema).problems({"b": 1}) == []) is allowed


@pytest.mark.parametrize(("price", "allowed"), [(19.99, True), (20, True), (19.999, False)])
def test_multiples_are_judged_in_decimals(price, allowed):
    checker = Checker({"properties": {"price": {"multipleOf": 0.01}}})

    assert (checker.problems({"price": price}) == []) is allowed


def test_the_declared_dialect_is_used():
    pair = {"properties": {"pair": {"items": [{"type": "string"}, {"type": "integer"}]}}}
    checker = Checker({"$schema": "http://json-schema.org/draft-07/schema#", **pair})

    assert checker.problems({"pair": ["a", 1]}) == [] != checker.problems({"pair": [1, "a"]})


def test_a_remote_reference_is_never_fetched(backend):
    checker = Checker({"properties": {"a": {"$ref": f"{backend.url}/schema.json"}}})

    assert checker.problems({"a": 1}) and backend.hits == []


def test_the_deadline_holds_without_a_reference_or_a_pattern(monkeypatch):
    monkeypatch.setattr("tools.schemas.validation.CHECK_SECONDS", 0)
    checker = Checker({"properties": {"rows": {"items": {"type": "integer"}}}})

    assert "too long to check" in checker.problems({"rows": [1]})[0]


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": r"^\p{L}$"}},
        {"patternProperties": {r"^\p{L}$": {}}, "additionalProperties": False},
        {"patternProperties": {r"^\p{L}$": {}}, "unevaluatedProperties": False},
    ],
)
@pytest.mark.parametrize("draft", ["2019-09", "2020-12"])
def test_every_pattern_is_matched_by_the_engine_that_has_a_timeout(schema, draft):
    r"""`re` has no \p{L}, so this fails if jsonschema stops using the engine that we put in."""
    checker = Checker({"$schema": f"https://json-schema.org/draft/{draft}/schema", **schema})

    assert checker.problems({"é": 1}) == [] != checker.problems({"7": 1})
