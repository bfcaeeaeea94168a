"""Finds the tools that may have to be called before another, such as a search for a `film_id`.

A tool's profile or description may name them. Others are guessed from the tool's path and
parameters. Each candidate gets features, whose fitted weights say how likely it is to be needed.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple

from selection.ranking.entries import IndexEntry
from selection.ranking.operations import Identifier

CANDIDATES = 6  # For each identifier.
MAX_STEPS = 8  # That a description may name, and that are guessed, for each tool.

Features = Mapping[str, float]


class Step(NamedTuple):
    """One prerequisite of a tool, and the candidate tools that could each meet it."""

    candidates: Mapping[int, Features]  # By row.
    identifier: Identifier | None = None  # If the step is a guess at how to find one.


class Prerequisites:
    """The prerequisites of every indexed tool, computed on first use and then cached."""

    def __init__(self, entries: Sequence[IndexEntry], rows: Mapping[str, int]) -> None:
        self._entries, self._rows = entries, rows
        self._by_term: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._lists: dict[tuple[int, str], int] = {}  # By path.
        for row, entry in enumerate(entries):
            for term in entry.operation.about:
                self._by_term[entry.source, term].append(row)
            if entry.operation.path and entry.operation.finds:
                self._lists[entry.source, entry.operation.path] = row
        self._finders: dict[tuple[int, frozenset[str]], list[int]] = {}
        self._steps: dict[int, list[Step]] = {}

    def of(self, row: int) -> list[Step]:
        """Return the stated and guessed prerequisites of the tool in this row of the index."""
        if row not in self._steps:
            entry = self._entries[row]
            stated = self._stated(entry)
            guesses = (self._guess(row, each) for each in entry.operation.takes[:MAX_STEPS])
            self._steps[row] = [Step({other: features}) for other, features in stated.items()] + [
                step for step in guesses if step.candidates and not stated.keys() & step.candidates
            ]
        return self._steps[row]

    def _stated(self, entry: IndexEntry) -> dict[int, Features]:
        """Return the tools named in a tool's profile, or in its text if they share its source."""
        mentioned = [self._rows[name] for name in entry.mentions if name in self._rows]
        found: dict[int, Features] = {
            row: {"in description": 1}
            for row in mentioned[:MAX_STEPS]
            if self._entries[row].source == entry.source
        }
        for place, name in enumerate(entry.needs):
            if name in self._rows:
                found[self._rows[name]] = {"in profile": 1, "not first in profile": place > 0}
        return found

    def _guess(self, row: int, identifier: Identifier) -> Step:
        """Guess which tools of the same source could look up an identifier that a tool takes."""
        entry = self._entries[row]
        above = self._lists.get((entry.source, identifier.collection), row)
        candidates: dict[int, Features] = {}
        for other in (above, *self._finders_of(entry.source, identifier.thing)):
            lookup = self._entries[other].operation
            candidates[other] = {
                "guessed": 1,
                "guessed despite profile": entry.use is not None,
                "optional": not identifier.required,
                "early in path": bool(identifier.collection)
                and identifier != entry.operation.takes[0],
                "list above path": other == above,
                "finds the thing": not lookup.finds.isdisjoint(identifier.thing),
                "finds anything": bool(lookup.finds),
                "long lookup name": math.log(len(lookup.nouns)),
            }
        candidates.pop(row, None)
        return Step(candidates, identifier)

    def _finders_of(self, source: int, thing: frozenset[str]) -> list[int]:
        """Shortlist a source's read tools that could find a kind of record without knowing its id.

        Tools are matched by name. Rare terms count more, so a prefix that all the source's names
        share counts for little.
        """
        if (source, thing) not in self._finders:
            holders = [
                rows for term in sorted(thing) if (rows := self._by_term.get((source, term)))
            ]
            total = sum(len(rows) ** -0.5 for rows in holders)
            shares: dict[int, float] = defaultdict(float)
            for rows in holders:
                for row in rows:
                    shares[row] += len(rows) ** -0.5 / total

            def suitability(row: int) -> float:
                lookup = self._entries[row].operation
                is_for_it = bool(lookup.finds) + bool(lookup.finds & thing) + lookup.searches
                return 3 * shares[row] + is_for_it - len(lookup.nouns) / 4

            able = (row for row in shares if thing not in self._entries[row].operation.required)
            self._finders[source, thing] = nlargest(CANDIDATES, able, key=suitability)
        return self._finders[source, thing]
