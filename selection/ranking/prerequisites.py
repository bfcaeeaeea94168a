"""Guesses the lookups that a tool depends on: one that takes `film_id` needs one that finds films.

A tool's profile says this outright, so only tools without one are guessed for.
"""

from collections import defaultdict
from collections.abc import Sequence

from selection.ranking import text
from selection.ranking.operations import Action, ToolOperation

CANDIDATES = 4


class Lookups:
    """The tools of one source that list or search, by their path and by what they find."""

    def __init__(self, operations: Sequence[tuple[int, ToolOperation]]) -> None:
        self._by_path: dict[str, int] = {}
        self._by_thing: dict[str, list[tuple[int, ToolOperation]]] = defaultdict(list)
        for row, operation in sorted(operations, key=lambda each: len(each[1].nouns)):
            if operation.action == Action.LIST:
                self._by_path[operation.path] = row
                for thing in text.terms(operation.path or " ".join(operation.nouns))[-1:]:
                    self._by_thing[thing].append((row, operation))

    def needed_by(self, operation: ToolOperation) -> list[list[int]]:
        """For each identifier that an operation takes, list the rows of tools that can find it."""
        # The last in a path is the one that people don't know, and the list above it gives it.
        above, placeholder, _ = operation.path.rpartition("/{}")
        if placeholder and above in self._by_path:
            return [[self._by_path[above]]]
        steps = (
            [row for row, lookup in self._by_thing.get(thing, ()) if thing not in lookup.identifies]
            for thing in operation.identifies
        )
        return [rows[:CANDIDATES] for rows in steps if rows]
