"""Finds the tools that may have to be called before another: `film_id` comes from a film search.

A tool's profile or description may name them. Others are guessed from its path and parameters. Each
candidate gets traits, whose fitted weights say how likely it is to be needed.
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

Traits = Mapping[str, float]


class Step(NamedTuple):
    """One thing that a tool needs first, and the tools that could each supply it."""

    candidates: Mapping[int, Traits]  # By row.
    identifier: Identifier | None = None  # If the step is a guess at how to find one.


class Prerequisites:
    """Works out a tool's steps when they are first asked for, and remembers them."""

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
        """The steps that may come before the tool in this row."""
        if row not in self._steps:
            entry = self._entries[row]
            stated = self._stated(entry)
            guesses = (self._guess(row, each) for each in entry.operation.takes[:MAX_STEPS])
            self._steps[row] = [Step({other: traits}) for other, traits in stated.items()] + [
                step for step in guesses if step.candidates and not stated.keys() & step.candidates
            ]
        return self._steps[row]

    def _stated(self, entry: IndexEntry) -> dict[int, Traits]:
        """The tools that one's profile names, and those of its source that its text names."""
        mentioned = [self._rows[name] for name in entry.mentions if name in self._rows]
        found: dict[int, Traits] = {
            row: {"in description": 1}
            for row in mentioned[:MAX_STEPS]
            if self._entries[row].source == entry.source
        }
        for place, name in enumerate(entry.needs):
            if name in self._rows:
                found[self._rows[name]] = {"in profile": 1, "not first in profile": place > 0}
        return found

    def _guess(self, row: int, identifier: Identifier) -> Step:
        """List the tools of the same source that could find an identifier which this one takes."""
        entry = self._entries[row]
        above = self._lists.get((entry.source, identifier.collection), row)
        candidates: dict[int, Traits] = {}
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
        """Shortlist the reads of a source that are named for a thing and don't need its identifier.

        Rare terms count more, so a prefix that all the source's names have counts for little.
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

            def promise(row: int) -> float:
                lookup = self._entries[row].operation
                is_for_it = bool(lookup.finds) + bool(lookup.finds & thing) + lookup.searches
                return 3 * shares[row] + is_for_it - len(lookup.nouns) / 4

            able = (row for row in shares if thing not in self._entries[row].operation.required)
            self._finders[source, thing] = nlargest(CANDIDATES, able, key=promise)
        return self._finders[source, thing]
