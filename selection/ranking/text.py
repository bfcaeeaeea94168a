"""Splits tools' text and users' messages into words, search terms and clauses."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import Stemmer

MAX_CLAUSES = 5
MIN_CLAUSE_CHARACTERS = 8
SHORT_MESSAGE_CHARACTERS = 120
MAX_MESSAGE_CHARACTERS = 2000
MAX_TOOL_CHARACTERS = 4000

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[^\W_]+")
_FULL_STOP = re.compile(r"(?<=[.?!;])\s+|(?<=[。？！\n])")
_CONJUNCTION = re.compile(r"\s(?=(?:and|then|also|as well as)\s)")
_CONJUNCTION_OR_COMMA = re.compile(rf"{_CONJUNCTION.pattern}|(?<=[,:])\s+")
_TOKEN = re.compile(r"[A-Za-z0-9_@#./:+-]+")
_IDENTIFIER = re.compile(r"[0-9]|[A-Za-z][/@][A-Za-z]")
_NAME = re.compile(r"""[a-z,] [A-Z][a-z]| ["'“‘]""")
_QUOTE_OR_PROPER_NOUN = re.compile(
    r"""(?<!\w)'[^']{1,60}'(?!\w)|"[^"]{1,60}"|(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*"""
)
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
    """Split text into lower-case words, taking apart names such as getUserID."""
    return _WORD.findall(_CASE_CHANGE.sub(" ", text).lower())


def terms(text: str) -> list[str]:
    """Split text into stemmed words for keyword search, without stop words."""
    return [_stem(word) for word in words(text) if word not in STOP_WORDS]


def bigrams(terms: Sequence[str]) -> list[str]:
    """Join each pair of neighbouring terms into one term."""
    return [f"{first} {second}" for first, second in pairwise(terms)]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    # A stemmer can't be shared between threads, and costs little to make without its own cache.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def abridge(message: str) -> str:
    """Keep only a long message's start and end, since a request usually surrounds pasted text."""
    half = MAX_MESSAGE_CHARACTERS // 2
    return message if len(message) <= 2 * half else f"{message[:half]}\n{message[-half:]}"


def tokens(text: str) -> list[str]:
    """Split text into ASCII words, keeping values such as acme/web#3 and a@b.org whole."""
    return [token.rstrip(".:") for token in _TOKEN.findall(text)]


def without_identifiers(message: str) -> str:
    """Remove identifiers such as acme/web#3 and 9f3c2ab, which say nothing of the tool to use."""
    return _TOKEN.sub(lambda token: "" if _IDENTIFIER.search(token[0]) else token[0], message)


def without_names(message: str) -> str:
    """Remove short quotations and mid-sentence capitalised words, which are mostly arguments."""
    return _QUOTE_OR_PROPER_NOUN.sub("", message)


def without_stop_words(message: str) -> str:
    """Remove punctuation and English stop words, such as "the" and "please"."""
    return " ".join(word for word in _WORD.findall(message) if word.lower() not in STOP_WORDS)


def count_identifiers(message: str) -> int:
    """Count a message's identifiers. acme/web#3 has three: owner, repository and issue."""
    found = filter(_IDENTIFIER.search, _TOKEN.findall(message))
    return sum(1 + token.count("/") + token.lstrip("#").count("#") for token in found)


def terms_before_identifiers(message: str) -> frozenset[str]:
    """Return the terms that come just before an identifier, such as "issue" in "close issue 12"."""
    before = (word for word, after in pairwise(tokens(message)) if _IDENTIFIER.search(after))
    return frozenset(terms(" ".join(before)))


def has_name(message: str) -> bool:
    """Say whether a message seems to contain a name: a quotation, or a capital in mid-sentence."""
    return bool(_NAME.search(message))


def is_question(message: str) -> bool:
    """Say whether a message asks for information. "Could you close it?" is an order instead."""
    if polite := _POLITE.match(message):
        message = message[polite.end() :].rstrip("?？ ")
    return message.rstrip().endswith(("?", "？")) or not _ASKING_WORDS.isdisjoint(
        words(message)[:1]
    )


def first_sentence(description: str) -> str:
    return _SENTENCE_END.split(description[:200].strip(), maxsplit=1)[0]


def clauses(message: str) -> list[str]:
    """Split a message into one to five clauses, which may each ask for a different tool.

    Surplus and tiny clauses are joined to a neighbour, preferably within a sentence.
    """
    # In a short message a comma often ends a request, and in a long one it often divides a list.
    is_short = len(message) <= SHORT_MESSAGE_CHARACTERS
    divider = _CONJUNCTION_OR_COMMA if is_short else _CONJUNCTION
    parts, continues_sentence = [], []
    for sentence in _FULL_STOP.split(message, maxsplit=16):
        for place, part in enumerate(divider.split(sentence, maxsplit=5)):
            if part.strip():
                parts.append(part.strip())
                continues_sentence.append(place > 0 and not is_short)

    def cost_of_joining(at: int) -> float:
        size, before = len(parts[at]), len(parts[at - 1])
        if continues_sentence[at]:
            return min(size, before) / 3
        return min(size, before) if at == 1 else size

    while len(parts) > 1:
        at = min(range(1, len(parts)), key=cost_of_joining)
        if len(parts) <= MAX_CLAUSES and cost_of_joining(at) >= MIN_CLAUSE_CHARACTERS:
            break
        parts[at - 1 : at + 1] = [f"{parts[at - 1]} {parts[at]}"]
        del continues_sentence[at]
    return parts or [""]


def parameters(schema: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return a schema's top-level parameters, with {} for any declared as just true or false."""
    declared = schema.get("properties", {})
    return {name: about if isinstance(about, dict) else {} for name, about in declared.items()}


def required(schema: Mapping[str, Any]) -> list[str]:
    """Return the names of a schema's required parameters, ignoring draft 3's boolean `required`."""
    names = schema.get("required")
    return names if isinstance(names, list) else []


def choices(parameter: Mapping[str, Any]) -> str:
    """Join the enum values of a parameter, or of an array parameter's items, with spaces."""
    items = parameter.get("items")
    values = (items if isinstance(items, dict) else parameter).get("enum", [])
    return " ".join(map(str, values))


def parameter_text(schema: Mapping[str, Any], *, depth: int = 3) -> str:
    """Join the names and enum values of a schema's parameters, including nested fields."""
    parts = []
    for name, about in parameters(schema).items() if depth else ():
        inner = about["items"] if isinstance(about.get("items"), dict) else about
        parts += [name, choices(about), parameter_text(inner, depth=depth - 1)]
    return " ".join(parts)[:MAX_TOOL_CHARACTERS]


def summary(name: str, description: str, schema: Mapping[str, Any]) -> str:
    """Join a tool's name, description and parameter names into one text to embed."""
    names = " ".join(words(" ".join(parameters(schema))))
    return f"{' '.join(words(name))}: {description} {names}"[:MAX_TOOL_CHARACTERS]


def full_text(name: str, description: str, schema: Mapping[str, Any]) -> str:
    """Join a tool's name (twice), description and parameters into one text for keyword search."""
    details = (
        f"{key} {about.get('description', '')} {choices(about)}"
        for key, about in parameters(schema).items()
    )
    return " ".join([name, name, description, *details])[:MAX_TOOL_CHARACTERS]
