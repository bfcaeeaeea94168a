"""Scores each tool's chance of being needed for a dialogue.

Each passage of the dialogue shares one vote among the tools, by a softmax over their signals. The
likeliest tools then pass part of their chance to those that they need. `benchmarks.selection_fit`
fits the weights.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Embedder, Floats
from selection.ranking import text
from selection.ranking.index import Index
from selection.ranking.reading import DialogueReader, Reading, Utterance
from selection.ranking.signals import Lessons, Signals, rows_of, signals, text_match

__all__ = ["Mask", "Ranked", "Ranker", "Ranking", "Utterance", "rank_by_keywords"]

Mask = NDArray[np.bool_]
Weights = Mapping[str, float]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
LEADERS = 10  # How many of the best tools have their needs followed.


class Ranked(NamedTuple):
    name: str
    rank: int
    score: float


class Ranking:
    """The allowed tools in order of score."""

    def __init__(self, index: Index, allowed: Mask, scores: Floats) -> None:
        self._names, self._rows, self._scores = index.names, index.rows, scores
        self._entries = index.entries
        rows = np.flatnonzero(allowed)
        self._order = rows[np.argsort(-scores[rows], kind="stable")]
        self._ranks = np.zeros(len(scores), dtype=int)
        self._ranks[self._order] = np.arange(1, len(rows) + 1)

    def __iter__(self) -> Iterator[str]:
        return (self._names[row] for row in self._order)

    def get(self, name: str) -> Ranked | None:
        row = self._rows.get(name)
        if row is None or not self._ranks[row]:
            return None
        return Ranked(name, int(self._ranks[row]), round(float(self._scores[row]), 4))

    def tokens(self, name: str) -> int:
        return self._entries[self._rows[name]].tokens

    def among(self, names: Iterable[str]) -> list[Ranked]:
        return sorted(filter(None, map(self.get, names)), key=lambda ranked: ranked.rank)


class Ranker:
    """Scores tools against a dialogue. It is not thread-safe."""

    def __init__(self, embedder: Embedder, weights: Weights | None = None) -> None:
        self.reader = DialogueReader(embedder)
        self._weights = weights or json.loads(WEIGHTS_FILE.read_bytes())

    def rank(
        self,
        index: Index,
        allowed: Mask,
        dialogue: Sequence[Utterance],
        lessons: Lessons | None = None,
        popularity: Floats | None = None,
        user_id: int | None = None,
    ) -> Ranking:
        """Rank the allowed tools. `popularity` adds to each one's level of use."""
        if not (index.embedded & allowed).any():
            return rank_by_keywords(index, allowed, dialogue)
        reading = self.reader.read(dialogue, user_id)
        found = signals(index, reading, lessons)
        if popularity is not None:
            found["use"] = found["use"] + popularity
        chances = vote(reading, found, allowed, self._weights)
        for name, share in passed_to_needs(index, reading, chances).items():
            chances += self._weights[name] * share
        return Ranking(index, allowed, chances)


def vote(reading: Reading, found: Signals, allowed: Mask, weights: Weights) -> Floats:
    """Combine the passages' votes into each tool's probability of being the one asked for."""
    scores = np.zeros((len(reading.passages), len(allowed)), dtype=np.float32)
    for name, signal in found.items():
        scores += weights[name] * signal
    scores[:, ~allowed] = -np.inf
    traits = traits_of(reading, found, allowed)
    say = [sum(weights[name] * value for name, value in each.items()) for each in traits]
    return _softmax(np.array(say, dtype=np.float32)) @ _softmax(scores)


def traits_of(reading: Reading, found: Signals, allowed: Mask) -> list[dict[str, float]]:
    """List each passage's traits, such as being a clause, which set the weight of its vote."""
    match = text_match(found) + found.get("mean request", 0)
    best = match.max(axis=1, where=allowed, initial=0).tolist()
    return [p.traits | {"best match": b} for p, b in zip(reading.passages, best, strict=True)]


def passed_to_needs(index: Index, reading: Reading, chances: Floats) -> Signals:
    """Credit the prerequisites of the best tools with those tools' chances.

    There is one array for each kind of prerequisite, since each kind has its own weight.
    """
    whole = (passage for passage in reading.passages if "clause" not in passage.traits)
    given = sum(text.count_identifiers(passage.text) for passage in whole)
    passed: Signals = {}
    for row in np.argsort(-chances)[:LEADERS].tolist():
        known = "guessed" if index.entries[row].use is None else "profiled"
        ids = "given" if given >= max(index.identifiers[row], 1) else "missing"
        shares = passed.setdefault(f"{known} need, ids {ids}", np.zeros_like(chances))
        for rows in index.needs(row):
            # Of the tools that would do, those that suit the dialogue get more.
            suits = np.sqrt(chances[rows])
            shares[rows] += chances[row] * suits / (suits.sum() + np.float32(1e-12))
    return passed


def rank_by_keywords(index: Index, allowed: Mask, dialogue: Sequence[Utterance]) -> Ranking:
    """Rank by keywords alone. This needs no model, and is quick enough for the event loop."""
    terms = [text.terms(text.abridge(dialogue[-1].text))]
    scores = (index.text_keywords.match(terms) + index.request_keywords.match(terms))[0]
    scores /= scores.max(initial=0) + 1
    scores[rows_of(index, [name for each in dialogue[-4:] for name in each.tools])] += 0.5
    return Ranking(index, allowed, scores)


def _softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares
