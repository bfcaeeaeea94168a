"""A preview says what the whole is, and marks every cut."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.results.contents import compacted
from tools.results.previews import of_json, of_text

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=30,
)


def previewed(value, **options):
    return of_json(io.BytesIO(json.dumps(value).encode()), **options)


def test_a_list_is_counted_and_its_shape_and_first_items_are_shown():
    rows = [{"id": n, "owner": None if n % 2 else "kim", "tags": ["a"]} for n in range(5000)]

    preview = previewed(rows)

    assert "a list of 5,000 items" in preview
    assert "[{id:number,owner:string|null,tags:[string]}]" in preview
    assert '[{"id":0,"owner":"kim","tags":["a"]},' in preview
    assert '"id","owner"\n0,"kim"\n1,null\n' in preview
    assert preview.endswith("99,null\n«4,900 more of 5,000 items»")


def test_the_room_goes_to_names_that_differ_before_addresses_and_what_repeats():
    people = [{"id": n, "login": f"user{n}", "bio": f"{n} " * 99} for n in range(3)]
    rows = [
        {"url": f"https://example.org/{'a/' * 70}{n}", "licence": "x" * 500, "by": people[n % 3]}
        | {"title": f"Crate {n}", "number": n}
        for n in range(500)
    ]

    preview = previewed({"total": 500, "items": rows})

    assert '"number","title","by.login"' in preview and '\n20,"Crate 20","user2"' in preview
    assert preview.count("x" * 50) <= 10 and len(preview) < 4200


def test_what_follows_a_long_list_is_still_shown():
    page = {"data": [{"body": "x" * 5000}] * 300, "next_cursor": "c" * 200, "total": 10**25}

    preview = previewed(page)

    assert f'"next_cursor":"{"c" * 200}","total":{10**25}' in preview
    assert 'x"«4,700 more characters»' in preview and "more of 300 items»" in preview


@pytest.mark.parametrize(
    "text", ["[1, 2", '{"a": 1} {"a": 2}', "12", "[NaN]", "[INFO] Started", ""]
)
def test_anything_but_one_list_or_object_is_previewed_as_text(text):
    assert of_json(io.BytesIO(text.encode())) is None


def test_a_text_is_cut_between_lines_unless_it_says_otherwise():
    assert of_text("a,1\n" * 100, characters=10).endswith(
        "in 100 lines. Its start:\na,1\na,1\n[Cut after line 2. Not shown: 98 lines.]"
    )
    assert of_text("x" * 30, characters=10).endswith("within a line. Not shown: 20 characters.]")


@settings(max_examples=60)
@given(st.lists(VALUES), st.sampled_from([100, 1000]))
def test_a_preview_keeps_to_its_size_and_is_whole_unless_it_marks_a_cut(value, characters):
    preview = previewed(value, characters=characters)

    assert len(preview) < characters + 150
    start = preview.partition("«…»:\n")[2].split("\n")[0]
    assert "«" in start or json.loads(start) == value


@settings(max_examples=60)
@given(VALUES)
def test_compacting_changes_no_value(value):
    assert json.loads(compacted(json.dumps(value, indent=2))) == value


def test_compacting_keeps_numbers_as_they_were_written_and_leaves_other_text_alone():
    assert compacted('{"a b": [1.10, 1e400, "\\u00e9"]}') == '{"a b":[1.10,1e400,"é"]}'
    assert compacted("{not json}") == "{not json}"
