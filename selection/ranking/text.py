"""How tools and messages are cut into words, search terms and clauses."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import Stemmer

MAX_CLAUSES = 6
SHORT_MESSAGE_CHARACTERS = 120
MAX_MESSAGE_CHARACTERS = 2000
MAX_TOOL_CHARACTERS = 4000

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W_]+")
_CLAUSE_END = re.compile(r"(?<=[.?!;])\s+|(?<=[。？！\n])|\s(?=(?:and|then|also|as well as)\s)")
_PHRASE_END = re.compile(rf"{_CLAUSE_END.pattern}|(?<=[,:])\s+")
_TOKEN = re.compile(r"[A-Za-z0-9_@#./:+-]+")
_IDENTIFIER = re.compile(r"[0-9]|[A-Za-z][/@][A-Za-z]")
_NAME = re.compile(r"""[a-z,] [A-Z][a-z]| ["'“‘]""")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n| \([A-Z]+ /")  # An operation's label ends one too.
_POLITE = re.compile(r"(?i)\W*(?:(?:can|could|would|will) (?:you|we)|please)\b")
_ASKING = """what whats which who whos when where why how is are was were do does did has have any
anything show list find get tell give"""
_ASKING_WORDS = frozenset(_ASKING.split())
_FILLERS = """a about also an and any are as at be but by can could d did do does for from had has
have how i if in is it its ll m me my of on or our please s should so some t that the these this
those to was we were what which who will with would you your"""
STOP_WORDS = frozenset(_FILLERS.split())


def words(text: str) -> list[str]:
    """Lower-case words, with identifiers such as getUserID taken apart."""
    return _WORD.findall(_CASE_CHANGE.sub(" ", text).lower())


def terms(text: str) -> list[str]:
    return [_stem(word) for word in words(text) if word not in STOP_WORDS]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    # A stemmer can't be shared between threads, and costs little to make without its own cache.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def abridge(message: str) -> str:
    """Cut a long message to its start and end, where the request stands around pasted text."""
    half = MAX_MESSAGE_CHARACTERS // 2
    return message if len(message) <= 2 * half else f"{message[:half]}\n{message[-half:]}"


def tokens(text: str) -> list[str]:
    """The words of a text in ASCII, with values such as acme/web#3 and a@b.org kept whole."""
    return [token.rstrip(".:") for token in _TOKEN.findall(text)]


def without_identifiers(message: str) -> str:
    """Remove identifiers such as acme/web#3 and 9f3c2ab, which say nothing of the tool to use."""
    return _TOKEN.sub(lambda token: "" if _IDENTIFIER.search(token[0]) else token[0], message)


def count_identifiers(message: str) -> int:
    """Count a message's identifiers. acme/web#3 has three: owner, repository and issue."""
    found = filter(_IDENTIFIER.search, _TOKEN.findall(message))
    return sum(1 + token.count("/") + token.lstrip("#").count("#") for token in found)


def labels(message: str) -> frozenset[str]:
    """The terms that stand just before an identifier: "issue" in "close issue 12"."""
    before = (word for word, after in pairwise(tokens(message)) if _IDENTIFIER.search(after))
    return frozenset(terms(" ".join(before)))


def has_name(message: str) -> bool:
    """Whether a message seems to name something, in quotes or with a capital in mid-sentence."""
    return bool(_NAME.search(message))


def is_question(message: str) -> bool:
    """Whether a message asks for information. A polite order, "Could you close it?", does not."""
    if polite := _POLITE.match(message):
        message = message[polite.end() :].rstrip("?？ ")
    return message.rstrip().endswith(("?", "？")) or not _ASKING_WORDS.isdisjoint(
        words(message)[:1]
    )


def first_sentence(description: str) -> str:
    return _SENTENCE_END.split(description[:200].strip(), maxsplit=1)[0]


def clauses(message: str) -> list[str]:
    """Split a message into one to six clauses, which may each ask for a different tool."""
    # In a short message a comma often ends a sentence, and in a long one it often parts a list.
    end = _PHRASE_END if len(message) <= SHORT_MESSAGE_CHARACTERS else _CLAUSE_END
    parts = [part.strip() for part in end.split(message, maxsplit=32) if part.strip()]
    while len(parts) > 1:
        sizes = [len(part) for part in parts]
        shortest = sizes.index(min(sizes))
        if len(parts) <= MAX_CLAUSES and sizes[shortest] >= 8:
            break
        first = max(shortest - 1, 0)
        parts[first : first + 2] = [" ".join(parts[first : first + 2])]
    return parts or [""]


def parameters(schema: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A schema's top-level parameters, with {} for one whose schema is just true or false."""
    declared = schema.get("properties", {})
    return {name: about if isinstance(about, dict) else {} for name, about in declared.items()}


def required(schema: Mapping[str, Any]) -> list[str]:
    """The names of a schema's required parameters. In draft 3, `required` is a boolean instead."""
    names = schema.get("required")
    return names if isinstance(names, list) else []


def choices(parameter: Mapping[str, Any]) -> str:
    """The enum values of a parameter or of its items, joined by spaces."""
    items = parameter.get("items")
    values = (items if isinstance(items, dict) else parameter).get("enum", [])
    return " ".join(map(str, values))


def parameter_text(schema: Mapping[str, Any], *, depth: int = 3) -> str:
    """The names and choices of parameters, and of the fields inside them."""
    parts = []
    for name, about in parameters(schema).items() if depth else ():
        inner = about["items"] if isinstance(about.get("items"), dict) else about
        parts += [name, choices(about), parameter_text(inner, depth=depth - 1)]
    return " ".join(parts)[:MAX_TOOL_CHARACTERS]


def summary(name: str, description: str, schema: Mapping[str, Any]) -> str:
    """A tool's name, description and parameter names, as one text to embed."""
    names = " ".join(words(" ".join(parameters(schema))))
    return f"{' '.join(words(name))}: {description} {names}"[:MAX_TOOL_CHARACTERS]


def full_text(name: str, description: str, schema: Mapping[str, Any]) -> str:
    """A tool's name (twice), description and parameters, as one text for keyword search."""
    details = (
        f"{key} {about.get('description', '')} {choices(about)}"
        for key, about in parameters(schema).items()
    )
    return " ".join([name, name, description, *details])[:MAX_TOOL_CHARACTERS]
