"""What is guessed, and when."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.warming.scanning import Place, Scanner
from tools.warming.warmer import LONGEST_GUESS, GuessTrigger

texts = st.text('a"\\{}[],: \né\U0001f600', max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


def guesses(fragments, required=("a",)):
    rule = GuessTrigger({"required": required})
    return [json.loads(text) for fragment in fragments if (text := rule.feed(fragment))]


@pytest.mark.parametrize(
    "text",
    ["{", '{"a": "Acme', '{"a": "x\\"', '{"a": "\\u00', '{"a": 1', '{"a": tru', '{"a": ["x"'],
)
def test_an_open_value_is_never_guessed(text):
    assert guesses(text, required=()) == guesses([text], required=()) == []


@pytest.mark.parametrize("value", ['"x"', '"\\\\"', "1 ", "true", "null", "[1]", '{"b": "}"}'])
def test_a_closed_value_is_guessed_once(value):
    assert guesses([f'{{"a": {value}', " ", "}", "\n"]) == [{"a": json.loads(value)}]


@pytest.mark.parametrize("text", ['{"a": "x",', '{"a": 1,', '{"b": "x"', '{"a": 1}}', '[{"a": 1}'])
def test_nothing_is_guessed_with_a_field_coming_or_missing_or_the_object_spoilt(text):
    assert guesses([text]) == []


def test_a_call_gets_one_early_guess_and_one_when_it_closes():
    fragments = ['{"a": "x"', ', "b": "y"', ', "c": "z"', "}"]

    assert guesses(fragments) == [{"a": "x"}, {"a": "x", "b": "y", "c": "z"}]


def test_a_huge_draft_is_let_go():
    assert guesses(['{"a": "', *["word "] * LONGEST_GUESS, '"}']) == []


@given(st.dictionaries(texts, values, max_size=4), st.sampled_from([None, 1]), st.integers(1, 9))
def test_however_it_is_split_a_guess_holds_only_final_values(arguments, indent, size):
    text = json.dumps(arguments, indent=indent, ensure_ascii=bool(indent))
    fragments = [text[start : start + size] for start in range(0, len(text), size)]
    scanner = Scanner()
    for fragment in fragments:
        scanner.feed(fragment)

    made = guesses(fragments, required=())

    assert ([field.name for field in scanner.fields], scanner.place) == ([*arguments], Place.END)
    assert made[-1] == arguments and len(made) <= 2
    assert [*made[0].items()] == [*arguments.items()][: len(made[0])]
