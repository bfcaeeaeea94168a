"""The packed form loses nothing: a decoder that knows only its legend gets the JSON back."""

import json
import random
import re

import pytest

from tools.results.packing import DECODER, LEGEND, Number, pack, packed_form
from tools.text import compact

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*|\$?\w+|[^\n]', re.ASCII)
ABSENT = object()
KEYS = ["id", "user", "type", "absent", "null", "Item", "a b", "$1", "", "é", 'q"', "x=1", "7"]
TEXTS = ["$1", "absent", "Item(1)", "a\ntype Item(id)", '"),', "\\", "\u2028😀", "1", "long " * 9]
SCALARS = [None, True, False, 0, 1, 1.0, -2.5e-9, 10**30, "", *TEXTS]


class Unpacker:
    def __init__(self, packed):
        self.types, self.numbered, lines = {}, {}, []
        for line in packed.split("\n"):
            lines.append(lines.pop() + line if lines and lines[-1].endswith(",") else line)
        *definitions, self.body = (TOKEN.findall(line) for line in lines)
        for line in filter(None, definitions):
            if line[0] == "type":
                self.types[line[2]] = self.arguments(line[4:-1])
            else:
                self.numbered[line[0]] = line[2:]

    def arguments(self, tokens):
        """Split at the commas that are inside no brackets."""
        parts, depth = [[]], 0
        for token in tokens:
            depth += (token in "([{") - (token in ")]}")
            parts.append([]) if token == "," and not depth else parts[-1].append(token)
        return parts if tokens else []

    def value(self, tokens):
        first, key = tokens[0], lambda token: json.loads(token) if token[0] == '"' else token
        if first == "[":
            return [self.value(item) for item in self.arguments(tokens[1:-1])]
        if first == "{":
            return {key(pair[0]): self.value(pair[2:]) for pair in self.arguments(tokens[1:-1])}
        if len(tokens) == 1 and first in self.numbered:
            return self.value(self.numbered[first])
        if len(tokens) == 1:
            return ABSENT if first == "absent" else DECODER.decode(first)
        fields = {key(parameter[0]): parameter[2:] for parameter in self.types[first]}
        for name, given in zip(list(fields), self.arguments(tokens[2:-1]), strict=False):
            fields |= {key(given[0]): given[2:]} if given[1:2] == ["="] else {name: given}
        values = {name: self.value(given) for name, given in fields.items()}
        return {name: value for name, value in values.items() if value is not ABSENT}


def unpacked(packed):
    unpacker = Unpacker(packed)
    return unpacker.value(unpacker.body)


def exactly(value):
    """A form that tells 1 from 1.0, true and "1", and ignores the order of keys."""
    if isinstance(value, dict):
        return {key: exactly(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(exactly, value)]
    return isinstance(value, Number), value


def any_json(chance, seen, depth=4):
    """JSON like an API's: objects with much the same keys, and values that come again."""
    roll = chance.random()
    if seen and roll < 0.2:
        return chance.choice(seen)
    if depth == 0 or roll < 0.45:
        return chance.choice(SCALARS)
    if roll < 0.6:
        value = [any_json(chance, seen, depth - 1) for _ in range(chance.randrange(4))]
    else:
        keys = chance.sample(KEYS, chance.randrange(6))
        value = {key: any_json(chance, seen, depth - 1) for key in keys}
    if isinstance(value, dict) and roll > 0.8:
        value = [
            {
                key: usual if chance.random() < 0.7 else any_json(chance, seen, 1)
                for key, usual in value.items()
                if chance.random() < 0.9
            }
            for _ in range(chance.randrange(8))
        ]
    seen.append(value)
    return value


def test_nothing_is_lost():
    chance, forms = random.Random(1), []
    for _ in range(400):
        text = compact(any_json(chance, []))
        forms.append(packed_form(text))

        assert exactly(unpacked(forms[-1])) == exactly(DECODER.decode(text)), text

    for feature in (r"^type ", r"^\$2=", r"=absent\b", r"[(,]absent[,)]"):
        assert sum(bool(re.search(feature, form, re.MULTILINE)) for form in forms) > 10


def test_keys_usual_values_and_repeated_objects_are_written_once():
    kim = {"login": "kim", "email": "kim@example.org"}
    rows = [{"id": n, "owner": kim if n % 2 else None, "state": "open"} for n in range(40)]
    rows[1]["state"] = "closed"

    assert pack(compact(rows)).startswith(
        f'{LEGEND}\ntype Item(id,owner,state="open")\n$1={{login:"kim",email:"kim@example.org"}}\n'
        '[Item(0,null),Item(1,$1,state="closed"),Item(2,null),'
    )


def test_keys_that_each_object_has_alone_do_not_make_one_endless_type():
    text = compact([{"first": 1, "second": 2, "third": 3, f"own{n}": n} for n in range(500)])

    form = packed_form(text)

    assert max(line.count("=absent") for line in form.splitlines()) < 20
    assert unpacked(form) == DECODER.decode(text)


def test_numbers_stay_as_they_were_written():
    assert packed_form("[1.10,1e400,-0,12345678901234567890.5]") == (
        "[1.10,1e400,-0,12345678901234567890.5]"
    )


@pytest.mark.parametrize(
    "text",
    [
        '[{"id":1},{"id":2}]',
        "[" + ",".join(['{"twice":1,"twice":2,"more":"of the same"}'] * 50) + "]",
        "[" * 5000 + "]" * 5000,
        "not JSON " * 100,
    ],
    ids=["short", "a repeated key", "deep", "text"],
)
def test_what_would_gain_little_or_lose_something_is_left_alone(text):
    assert pack(text) == text
