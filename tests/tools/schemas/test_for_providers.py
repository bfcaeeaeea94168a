import json
import re

from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tools.calls.arguments import Draft, Rejected, finish
from tools.models import Tool
from tools.schemas.for_providers import make_portable, optional_fields
from tools.schemas.validation import validate_schema

TEXT = {"type": "string"}


def fields(**properties):
    return {"type": "object", "properties": properties}


def written(schema, arguments):
    draft = Draft("tool")
    draft.write(json.dumps(arguments))
    return finish(draft, Tool(input_schema=schema))


def test_refused_keys_are_mapped_out_and_back():
    schema = fields(**{"filter[id]": TEXT, "$top": TEXT, "top": TEXT}) | {"required": ["$top"]}
    sent = make_portable(schema).schema
    by_id, top, _ = sent["properties"]

    assert (by_id, sent["required"]) == ("filter_id", [top])
    call = written(schema, {by_id: "1", top: "2", "top": "3"})
    assert call.arguments == {"filter[id]": "1", "$top": "2", "top": "3"}
    assert isinstance(written(schema, {top: "2", by_id: "1", "filter[id]": "9"}), Rejected)


def test_a_pattern_is_sent_in_words_and_still_enforced():
    schema = fields(to=TEXT | {"description": "Whom to.", "pattern": "(?!x)[a-z]+@"})

    sent = make_portable(schema).schema["properties"]["to"]

    assert sent == TEXT | {"description": "Whom to. Must match /(?!x)[a-z]+@/"}
    assert isinstance(written(schema, {"to": "x@"}), Rejected)


def test_a_root_union_is_flattened_and_still_enforced():
    mail = fields(by={"const": "mail"}, to=TEXT) | {"required": ["by", "to"]}
    post = fields(by={"const": "post"}, street=TEXT) | {"required": ["by"]}
    schema = {"oneOf": [{"$ref": "#/definitions/mail"}, post], "definitions": {"mail": mail}}

    sent = make_portable(schema).schema

    assert (list(sent["properties"]), sent["required"]) == (["by", "to", "street"], ["by"])
    assert '(by="mail", to) or (by="post", street?)' in sent["description"]
    assert isinstance(written(schema, {"by": "mail", "street": "High St"}), Rejected)


def test_only_what_the_model_does_not_need_is_stripped():
    schema = fields(
        title={"title": "Title", "anyOf": [TEXT, {"type": "null"}], "default": None},
        page={"$ref": "#/$defs/Page", "description": "Which.", "x-go-name": "Page"},
        style={"default": {"title": "kept"}, "examples": [{}]},
        level={"oneOf": [{"const": 0, "title": "LOW"}, {"const": 1, "title": "HIGH"}]},
        tags={"type": "array"},
    )
    page = {"type": "integer", "format": "int32", "minimum": 1, "maximum": 2**31 - 1}
    schema |= {"title": "Arguments", "$defs": {"Page": page, "Unused": TEXT}, "required": []}

    assert make_portable(schema).schema == fields(
        title=TEXT,
        page={"type": "integer", "minimum": 1, "description": "Which."},
        style={"default": {"title": "kept"}},
        level={"enum": [0, 1], "description": "0: LOW; 1: HIGH"},
        tags={"type": "array", "items": {}},
    )


def test_only_optional_fields_can_be_hidden_and_their_definitions_go_too():
    tree = fields(kids={"type": "array", "items": {"$ref": "#/$defs/Tree"}})
    schema = fields(name=TEXT, tree={"$ref": "#/$defs/Tree"})
    schema |= {"required": ["name"], "$defs": {"Tree": tree}}

    assert list(optional_fields(schema)) == ["tree"]
    assert make_portable(schema).schema["$defs"] == {"Tree": tree}
    hidden = make_portable(schema, hidden=["name", "tree"]).schema
    assert hidden == fields(name=TEXT) | {"required": ["name"]}


def test_a_huge_schema_loses_depth_but_no_argument(settings):
    settings.TOOLCRIB_SCHEMA_TOKENS = 200
    nested = TEXT
    for _ in range(5):
        nested = fields(a=nested, b=nested, c=nested) | {"description": "Words. " * 10}

    sent = make_portable(nested).schema

    assert list(sent["properties"]) == ["a", "b", "c"]
    assert len(json.dumps(sent, separators=(",", ":"))) <= 800


def test_references_that_fan_out_are_not_multiplied():
    def level(n):
        below = [{"$ref": f"#/$defs/{n - 1}.{i}"} for i in range(6)] if n else [{}]
        return {f"{n}.{i}": fields(a={"const": [n, i]}) | {"anyOf": below} for i in range(6)}

    definitions = {name: schema for n in range(15) for name, schema in level(n).items()}

    sent = make_portable({"$ref": "#/$defs/14.0", "$defs": definitions}).schema

    assert len(sent["properties"]["a"]["enum"]) == 14 * 6 + 1


names = st.sampled_from(["a", "title", "$ref", "a[b]", "a_b", "", "é", "x" * 70, "properties"])
leaves = st.sampled_from(
    [TEXT, True, False, {}, {"type": "null"}, {"const": 1}, {"$ref": "#/$defs/d"}, {"$ref": "#"}]
)
schemas = st.recursive(
    leaves,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(names, inner, max_size=3),
            "required": st.lists(names, max_size=2, unique=True),
            "items": inner,
            "additionalProperties": inner,
            **{key: st.lists(inner, min_size=1, max_size=2) for key in ("allOf", "anyOf", "oneOf")},
        },
    ),
    max_leaves=8,
)


@hypothesis_settings(max_examples=100)
@given(root=schemas.filter(lambda s: isinstance(s, dict)), definition=schemas)
def test_any_schema_becomes_one_that_providers_accept(root, definition):
    sent = make_portable(root | {"type": "object", "$defs": {"d": definition}}).schema

    validate_schema(sent)
    assert sent["type"] == "object" and not sent.keys() & {"oneOf", "anyOf", "allOf", "$ref"}
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in sent["properties"])


def test_older_drafts_are_sent_as_2020_12():
    pair = {"type": "array", "items": [TEXT, {"minimum": 0, "exclusiveMinimum": True}]}
    schema = fields(pair=pair, again={"$ref": "#/properties/pair"})

    sent = make_portable(schema | {"$schema": "http://json-schema.org/draft-04/schema#"}).schema

    Draft202012Validator.check_schema(sent)
    assert sent["properties"]["again"]["prefixItems"] == [TEXT, {"exclusiveMinimum": 0}]
