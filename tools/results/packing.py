"""Rewrites JSON for a model so that repeated keys and values appear once, and nothing is lost.

Objects with much the same keys share a `type` line, which reads like a Python signature, and a
long value that occurs more than once is given a number:

    type Item(id,title,owner,state="open")
    $1={login:"kim",email:"kim@example.org"}
    [Item(1,"Late",$1),
    Item(2,"Lost",$1,state="closed"),
    Item(3,"Wet",null)]

Strings and numbers are never altered, so a model can copy them. Only the order of keys may change.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tools.text import compact

LEGEND = (
    "[JSON with repeats written once. A type line gives objects' keys and defaults, like a Python "
    "signature. $1 stands for the value given on the line $1=. Code gets plain JSON.]"
)
ABSENT_LEGEND = " A bare absent means that the object lacks that key.]\n"
MAX_TYPES = 200  # Each set of keys is compared with each type.
NUMBERED_FROM = 30  # Characters. A shorter value is easier to read where it is used.
WORTHWHILE = 0.85  # Plain JSON is kept unless packing, with its legend, gets below this share.

_WORD = re.compile(r"[A-Z]?[a-z]{2,12}")
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Number(str):
    """A JSON number kept as its original text, so that it is never rounded."""


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number)


@dataclass(eq=False)
class _Value:
    """A parsed JSON value with a count of its occurrences. Equal values share one instance."""

    text: str  # As minified JSON.
    key: str = ""  # The nearest key above its first occurrence.
    fields: "dict[str, _Value]" = field(default_factory=dict)
    items: "list[_Value]" = field(default_factory=list)
    count: int = 0


_ABSENT = _Value("absent")  # In place of a key that an object lacks and others of its type have.


@dataclass(eq=False)
class _Type:
    """A `type` line of the packed form: positional keys, and keys with defaults."""

    name: str
    positional: list[str]
    defaults: dict[str, _Value]


class _Group(NamedTuple):
    """A set of JSON objects with similar keys, which may be written with one type."""

    usual_keys: frozenset[str]
    all_keys: set[str]
    members: list[_Value]

    def takes(self, keys: frozenset[str]) -> bool:
        """Whether an object with these keys is similar enough to join the group."""
        shared = len(self.usual_keys & keys)
        is_similar = 2 * shared > len(self.usual_keys) + len(keys) - shared
        return is_similar and len(self.all_keys | keys) <= 2 * len(self.usual_keys) + 10


def pack(text: str) -> str:
    """Compress minified JSON for a model by writing repeated keys and values only once.

    A legend explains the notation. The text is returned as it is if that would save little.
    """
    try:
        packed = f"{LEGEND}\n{packed_form(text)}"
        if re.search(r"[(,=]absent[,)]", packed):
            packed = packed.replace("]\n", ABSENT_LEGEND, 1)
    except (ValueError, RecursionError):
        return text
    return packed if len(packed) < WORTHWHILE * len(text) else text


def packed_form(text: str) -> str:
    """Rewrite minified JSON with shared keys declared as types, and repeated values numbered.

    Raises `ValueError` if the text is not JSON, or could not be rebuilt exactly.
    """
    values: dict[str, _Value] = {}
    root = _intern(DECODER.decode(text), "item", values)
    if root.text != text:
        raise ValueError("Its spacing, or a key that occurs twice, would be lost.")
    return _Writer(_types_of([value for value in values.values() if value.fields])).write(root)


def _intern(parsed: Any, key: str, values: dict[str, _Value]) -> _Value:
    """Convert parsed JSON into a tree of `_Value`s, reusing and counting equal ones in `values`."""
    if isinstance(parsed, dict):
        fields = {name: _intern(member, name, values) for name, member in parsed.items()}
        text = ",".join(f"{compact(name)}:{member.text}" for name, member in fields.items())
        value = _Value(f"{{{text}}}", key, fields=fields)
    elif isinstance(parsed, list):
        items = [_intern(member, key, values) for member in parsed]
        value = _Value(f"[{','.join(item.text for item in items)}]", key, items=items)
    else:
        value = _Value(parsed if isinstance(parsed, Number) else compact(parsed), key)
    value = values.setdefault(value.text, value)
    value.count += 1
    return value


def _types_of(objects: list[_Value]) -> dict[_Value, _Type]:
    """Map JSON objects to types that similar objects share, where a type saves space."""
    types: dict[_Value, _Type] = {}
    names: Counter[str] = Counter()
    for group in _similar(objects):
        above = Counter(each.key for each in group).most_common(1)[0][0]
        name = (_WORD.findall(above) or ["item"])[-1].title()
        kind = _Type(f"{name}{names[name] + 1}" if names[name] else name, [], {})
        saved = -len(f"type {kind.name}()\n") - len(kind.name) * len(group)
        for key in dict.fromkeys(key for each in group for key in each.fields):
            saved += _add_key(kind, key, [each.fields.get(key, _ABSENT) for each in group])
        if saved > 0:
            names[name] += 1
            types |= dict.fromkeys(group, kind)
    return types


def _similar(objects: list[_Value]) -> list[list[_Value]]:
    """Group the objects that share most of their keys, leaving out groups of one."""
    by_keys: dict[frozenset[str], list[_Value]] = {}
    for each in objects:
        by_keys.setdefault(frozenset(each.fields), []).append(each)
    groups: list[_Group] = []
    for keys, members in sorted(by_keys.items(), key=lambda pair: -len(pair[1])):
        if group := next((group for group in groups if group.takes(keys)), None):
            group.all_keys.update(keys)
            group.members.extend(members)
        elif len(groups) < MAX_TYPES:
            groups.append(_Group(keys, set(keys), members))
    return [group.members for group in groups if len(group.members) > 1]


def _add_key(kind: _Type, key: str, column: list[_Value]) -> int:
    """Add a key to a type, with a default if that is shorter. Returns the characters saved."""

    def size(value: _Value) -> int:
        is_numbered = value.count > 1 and len(value.text) >= NUMBERED_FROM
        return len(",$10") if is_numbered else len(value.text) + 1

    usual, times = Counter(column).most_common(1)[0]
    label = len(key) + 1
    by_position = sum(map(size, column))
    with_default = size(usual) + sum(label + size(each) for each in column if each is not usual)
    if times > 1 and with_default < by_position:
        kind.defaults[key] = usual
    else:
        kind.positional.append(key)
    untyped = sum(label + size(each) for each in column if each is not _ABSENT)
    return untyped - label - min(by_position, with_default)


class _Writer:
    """Serializes a value in the packed form, with the type lines and numbered values it needs."""

    def __init__(self, types: dict[_Value, _Type]) -> None:
        self.types = types
        self.uses: Counter[_Value] = Counter()
        self.numbers: dict[_Value, str] = {}
        self.definitions: list[str] = []

    def write(self, root: _Value) -> str:
        kinds = list(dict.fromkeys(self.types.values()))
        for value in (root, *(usual for kind in kinds for usual in kind.defaults.values())):
            self._count(value)
        signatures = [self._signature(kind) for kind in kinds]
        body = self._text(root)
        return "\n".join([*signatures, *self.definitions, body])

    def _count(self, value: _Value) -> None:
        """Add to `uses` how often a value and each value inside it will be written."""
        self.uses[value] += 1
        if self.uses[value] == 1:
            for _, member in self._members(value):
                self._count(member)

    def _members(self, value: _Value) -> Iterator[tuple[str, _Value]]:
        """Yield (label, value) for each member of a list or object that is written out."""
        if kind := self.types.get(value):
            yield from (("", value.fields.get(key, _ABSENT)) for key in kind.positional)
            for key, usual in kind.defaults.items():
                if (member := value.fields.get(key, _ABSENT)) is not usual:
                    yield f"{_key(key)}=", member
        else:
            yield from ((f"{_key(key)}:", member) for key, member in value.fields.items())
            yield from (("", item) for item in value.items)

    def _signature(self, kind: _Type) -> str:
        defaults = (f"{_key(key)}={self._text(usual)}" for key, usual in kind.defaults.items())
        return f"type {kind.name}({','.join([*map(_key, kind.positional), *defaults])})"

    def _text(self, value: _Value) -> str:
        if value in self.numbers:
            return self.numbers[value]
        members = [label + self._text(member) for label, member in self._members(value)]
        if kind := self.types.get(value):
            text = f"{kind.name}({','.join(members)})"
        elif value.fields:
            text = f"{{{','.join(members)}}}"
        elif value.items:
            has_rows = any(len(member) > 60 for member in members)
            text = "[" + (",\n" if has_rows else ",").join(members) + "]"
        else:
            text = value.text
        if self.uses[value] < 2 or len(text) < NUMBERED_FROM:
            return text
        number = self.numbers[value] = f"${len(self.numbers) + 1}"
        self.definitions.append(f"{number}={text}")
        return number


def _key(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else compact(key)
