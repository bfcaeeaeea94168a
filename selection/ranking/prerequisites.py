"""The lookups that a request leaves unsaid: a tool that takes `film_id` needs one that finds films.

Nothing here knows a particular API, only how APIs tend to name things.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats
from selection.ranking import text
from selection.ranking.keywords import Bag, Keywords, bag

_IDENTIFIERS = set(text.terms("id uuid guid uri pk slug sha number token key"))
_SEARCHES = {"search", "find", "lookup", "query"}
_LISTS = {"list", "me", "my", "self", "current"}
_READS = {"get", "fetch", "retrieve", "read", "show"}
_WRITES = {"create", "update", "delete", "set", "add", "remove", "destroy", "put", "patch", "post"}
_VAGUE = _IDENTIFIERS | set(
    text.terms(" ".join(_READS | _WRITES) + " list api unique identifier value integer string")
)
_GIVES_AN_IDENTIFIER = re.compile(r"(?i)\b(ids?|token)\b|\d{5}|\b(?=\w*\d)(?=\w*[a-z])\w{6}")

LEADERS = 12  # How many of the best tools have their needs followed.
STEPS = 2  # A lookup may need a lookup.
CANDIDATES = 8
OPTIONAL = 0.5  # What an optional identifier passes on, beside a required one's 1.
# A lookup's fit, in log odds: it names the thing, mentions it, resembles the tool that needs it,
# and suits the message.
NAME, TEXT, KINSHIP, RELEVANCE = 4.0, 4.0, 10.0, 0.6
BAR = {"search": 1.0, "list": 4.0}  # The fit at which a lookup is as likely needed as not.


class Need(NamedTuple):
    thing: frozenset[str]  # What the identifier stands for, as terms.
    required: bool


class Role(NamedTuple):
    """The identifiers that a tool takes, and whether it gives some."""

    needs: list[Need]
    lookup: str  # "search", "list" or "".
    subject: Bag


class _Link(NamedTuple):
    """Lookups of one kind that could meet one need."""

    rows: NDArray[np.intp]
    fits: Floats
    share: float


def role_of(name: str, schema: Mapping[str, Any]) -> Role:
    parameters, required = text.parameters(schema), schema.get("required", [])
    needs = [
        Need(thing, key in required)
        for key, about in parameters.items()
        if (thing := _identified(key, str(about.get("description", "")), tool=name))
    ]
    lookup, subject = _lookup(text.words(name)), name
    if lookup == "search":  # A general search names what it finds in a parameter.
        subject = " ".join([name, *map(text.choices, parameters.values())])
    return Role(needs, lookup, bag(text.terms(subject)))


def _identified(parameter: str, description: str, *, tool: str) -> frozenset[str]:
    """What this parameter is the identifier of, if anything."""
    *thing, last = text.terms(parameter) or [""]
    if last not in _IDENTIFIERS:
        return frozenset()
    if thing:
        return frozenset(thing)
    described = frozenset(text.terms(description[:150])) - _VAGUE
    named = frozenset(text.terms(tool)) - _VAGUE
    return described & named or described or named


def _lookup(name: list[str]) -> str:
    if _SEARCHES.intersection(name):
        return "search"
    plural = bool(_READS.intersection(name)) and name[-1].endswith("s")
    return "list" if (plural or _LISTS.intersection(name)) and _WRITES.isdisjoint(name) else ""


class Prerequisites:
    """Links are worked out when a tool first ranks well, so an edit costs no pass over pairs."""

    def __init__(self, roles: Sequence[Role], keywords: Keywords, vectors: Floats) -> None:
        self._roles, self._keywords, self._vectors = roles, keywords, vectors
        self._subjects = Keywords([role.subject for role in roles])
        self._lookups = {kind: np.array([role.lookup == kind for role in roles]) for kind in BAR}
        self._links: dict[int, list[_Link]] = {}

    def lift(self, chances: Floats, message: str) -> Floats:
        """Add to each lookup the chance that a tool which depends on it is needed."""
        if _GIVES_AN_IDENTIFIER.search(message):
            return chances
        relevance = np.log(chances / chances.max() + 1e-12)
        total, needed = chances.copy(), chances
        for _ in range(STEPS):
            passed_on = np.zeros_like(chances)
            for row in np.argsort(-needed)[:LEADERS].tolist():
                for link in self._links_of(row) if needed[row] else ():
                    odds = np.exp(link.fits + RELEVANCE * relevance[link.rows])
                    odds[chances[link.rows] == 0] = 0  # Not permitted.
                    passed_on[link.rows] += needed[row] * link.share * odds / (odds.sum() + 1)
            total += passed_on
            needed = passed_on
        return total

    def _links_of(self, row: int) -> list[_Link]:
        if row not in self._links:
            needs = sorted(self._roles[row].needs, key=lambda need: not need.required)[:4]
            self._links[row] = [link for need in needs for link in self._meet(need, row)]
        return self._links[row]

    def _meet(self, need: Need, row: int) -> list[_Link]:
        """A thing is found by its name or picked from a list, so each way gets a share."""
        named, mentioned = self._subjects.match(need.thing), self._keywords.match(need.thing)
        match = NAME * named / (named.max() or 1) + TEXT * mentioned / (mentioned.max() or 1)
        links = []
        for kind, bar in BAR.items():
            rows = np.flatnonzero(self._lookups[kind] & ((match > 0) | (kind == "search")))
            fits = match[rows] + KINSHIP * (self._vectors[rows] @ self._vectors[row]) - bar
            able = (at for at in np.argsort(-fits) if self._can_meet(need, rows[at], row))
            if best := list(islice(able, CANDIDATES)):
                share = 1 if need.required else OPTIONAL
                links.append(_Link(rows[best], fits[best], share))
        return links

    def _can_meet(self, need: Need, lookup: int, row: int) -> bool:
        its_own = self._roles[lookup].needs
        return lookup != row and not any(
            own.required and own.thing == need.thing for own in its_own
        )
