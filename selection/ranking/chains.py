"""Passes a share of each leading tool's chance to the tools that may have to be called first."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from selection.embedding import Floats
from selection.ranking import text
from selection.ranking.index import Index
from selection.ranking.prerequisites import Traits
from selection.ranking.reading import Reading

LEADERS = 10  # How many of the best tools have their prerequisites followed.
NEGLIGIBLE = 0.003


class Need(NamedTuple):
    """A step before a leading tool, as this dialogue finds it."""

    stake: float  # The leading tool's chance.
    candidates: Mapping[int, Traits]  # By row.


def with_prerequisites(
    index: Index, reading: Reading, chances: Floats, weights: Mapping[str, float]
) -> Floats:
    """Add to each tool's chance of being asked for its chance of being needed first.

    A step's candidates compete by a softmax, with each other and with calling none of them.
    """
    total = chances.copy()
    for stake, candidates in needs_of(index, reading, chances):
        odds = [
            math.exp(sum([weights[name] * value for name, value in traits.items() if value]))
            for traits in candidates.values()
        ]
        share = stake / (1 + sum(odds))
        for row, each in zip(candidates, odds, strict=True):
            total[row] += each * share
    return total


def needs_of(index: Index, reading: Reading, chances: Floats) -> Iterator[Need]:
    """List the leading tools' steps, with traits for what the dialogue already says."""
    said = " ".join(passage.text for passage in reading.whole_passages)
    given, labels = text.count_identifiers(said), text.labels(said)
    asked, has_name = set(reading.passages[0].terms), text.has_name(reading.passages[0].text)
    for leader in np.argsort(-chances)[:LEADERS].tolist():
        if (stake := float(chances[leader])) < NEGLIGIBLE:
            return
        has_ids = given >= max(int(index.identifiers[leader]), 1)
        for candidates, identifier in index.prerequisites.of(leader):
            if identifier is None:
                shared = {"stated, ids given": has_ids}
                yield Need(stake, {row: {**own, **shared} for row, own in candidates.items()})
                continue
            shared = {
                "guessed, ids given": has_ids,
                "required, no id given": identifier.required and not given,
                "its id given": not labels.isdisjoint(identifier.thing),
                "optional, asked for": not identifier.required and bool(asked & identifier.thing),
            }
            traits = {
                row: {
                    **own,
                    **shared,
                    "search, name given": has_name and index.entries[row].operation.searches,
                    "suits the dialogue": math.log(min(chance / stake, 1) + 1e-6) / 4,
                }
                for row, own in candidates.items()
                if (chance := float(chances[row]))  # A tool that is not allowed has none.
            }
            yield Need(stake, traits)
