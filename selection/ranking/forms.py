"""Recognises kinds of value in a message, such as URLs and paths, and parameters that take them.

Services share most of their words, so "/srv/q3.csv" or "acme/web" is often the only sign of which
service a message is for.
"""

import re
from collections.abc import Iterable

import numpy as np

from selection.embedding import Floats
from selection.ranking import text

# For each form: a pattern that a whole value matches, and the words that name its parameters.
FORMS = [
    (r"https?://.+", "url uri link"),
    (r"[\w.+-]+@[\w-]+\.[\w.-]+", "email mail"),
    (r"\d+\.\d+\.\d+\.\d+(/\d+)?|[0-9a-f]{1,4}:[0-9a-f:]*::.*", "ip address prefix cidr"),
    (r"[\w.-]+\.(com|net|org|io|dev|app|co|eu|de|uk)", "domain hostname host"),
    (r"[a-z][\w.-]*/[a-z][\w-]*(#\d+)?", "owner repo repository namespace"),
    (r"\.*/\w.*|[\w.-]+/[\w.-]+/.*", "path directory folder filepath"),
    (r".*\w\.(?!com|net|org|io|dev|app)[a-z]{2,4}", "path file filename filepath"),
    (r"(?=.*\d)(?=.*[a-f])[0-9a-f]{7,40}", "sha commit hash"),
    (r".*#\d+", "number index"),
]
_PATTERNS = [re.compile(pattern, re.IGNORECASE) for pattern, _ in FORMS]
_NAMES = [frozenset(text.terms(names)) for _, names in FORMS]
MAX_VALUE_CHARACTERS = 120


def forms_in(said: str) -> Floats:
    """Return 1 or 0 for each kind of value in `FORMS`, by whether the text contains one."""
    values = {token[:MAX_VALUE_CHARACTERS] for token in text.tokens(said) if not token.isalpha()}
    return np.array([any(map(each.fullmatch, values)) for each in _PATTERNS], dtype=np.float32)


def forms_taken(parameters: Iterable[str]) -> tuple[bool, ...]:
    """Return, for each kind of value in `FORMS`, whether a parameter's name suggests that kind."""
    terms = set(text.terms(" ".join(parameters)))
    return tuple(not names.isdisjoint(terms) for names in _NAMES)
