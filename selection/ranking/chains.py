"""Raises the scores of tools that may have to be called before the top-ranked tools."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from selection.embedding import Floats
from selection.ranking import text
from selection.ranking.index import Index
from selection.ranking.prerequisites import Features
from selection.ranking.reading import EmbeddedDialogue

LEADERS = 10  # How many of the best tools have their prerequisites followed.
NEGLIGIBLE = 0.003


class Need(NamedTuple):
    """A possible prerequisite of a top-ranked tool, with the features of each candidate for it."""

    leader_chance: float  # The leading tool's chance.
    candidates: Mapping[int, Features]  # By row.


def with_prerequisites(
    index: Index, reading: EmbeddedDialogue, chances: Floats, weights: Mapping[str, float]
) -> Floats:
    """Add to each tool's probability the probability that a top-ranked tool needs it first.

    The candidates for one prerequisite compete in a softmax, which includes calling none of them.
    """
    total = chances.copy()
    for leader_chance, candidates in needs_of(index, reading, chances):
        odds = [
            math.exp(sum([weights[name] * value for name, value in features.items() if value]))
            for features in candidates.values()
        ]
        share = leader_chance / (1 + sum(odds))
        for row, each in zip(candidates, odds, strict=True):
            total[row] += each * share
    return total


def needs_of(index: Index, reading: EmbeddedDialogue, chances: Floats) -> Iterator[Need]:
    """List the top tools' prerequisites, adding features such as whether the user gave an id."""
    said = " ".join(passage.text for passage in reading.whole_passages)
    given, labels = text.count_identifiers(said), text.terms_before_identifiers(said)
    asked, has_name = set(reading.passages[0].terms), text.has_name(reading.passages[0].text)
    for leader in np.argsort(-chances)[:LEADERS].tolist():
        if (leader_chance := float(chances[leader])) < NEGLIGIBLE:
            return
        has_ids = given >= max(int(index.identifiers[leader]), 1)
        for candidates, identifier in index.prerequisites.of(leader):
            if identifier is None:
                shared = {"stated, ids given": has_ids}
                yield Need(
                    leader_chance, {row: {**own, **shared} for row, own in candidates.items()}
                )
                continue
            shared = {
                "guessed, ids given": has_ids,
                "required, no id given": identifier.required and not given,
                "its id given": not labels.isdisjoint(identifier.thing),
                "optional, asked for": not identifier.required and bool(asked & identifier.thing),
            }
            features = {
                row: {
                    **own,
                    **shared,
                    "search, name given": has_name and index.entries[row].operation.searches,
                    "suits the dialogue": math.log(min(chance / leader_chance, 1) + 1e-6) / 4,
                }
                for row, own in candidates.items()
                if (chance := float(chances[row]))  # A tool that is not allowed has none.
            }
            yield Need(leader_chance, features)
