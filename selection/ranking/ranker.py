"""Estimates each tool's probability of being needed for a dialogue.

Each passage of the dialogue divides one vote among the tools, by a softmax over their weighted
signals. The likeliest tools then raise the scores of their prerequisites.
`benchmarks.selection_fit` fits the weights.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Embedder, Floats, unit
from selection.ranking import text
from selection.ranking.chains import with_prerequisites
from selection.ranking.index import Index
from selection.ranking.keywords import count_terms
from selection.ranking.reading import DialogueReader, EmbeddedDialogue, Utterance
from selection.ranking.signals import Lessons, Signals, rows_of, signals, text_match

__all__ = ["Mask", "Ranked", "Ranker", "Ranking", "Utterance", "rank_by_keywords"]

Mask = NDArray[np.bool_]
Weights = Mapping[str, float]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
RELATED_COSINE = 0.365  # A cosine, once what all requests have in common is taken out.
COSINE_PER_LOG_TOOLS = 0.025  # The more tools there are, the nearer the nearest is by chance.
TERMS_BONUS = 0.2  # Added to a tool's cosine if it has all of the message's terms.


class Ranked(NamedTuple):
    """A tool's name, its rank counting from 1, and its score."""

    name: str
    rank: int
    score: float


class Ranking:
    """The allowed tools in order of score. Iterating gives their names, best first."""

    def __init__(
        self, index: Index, allowed: Mask, scores: Floats, reading: EmbeddedDialogue | None = None
    ) -> None:
        self._reading = reading  # None if it was made from keywords alone.
        self._names, self._rows, self._scores = index.names, index.rows, scores
        self._entries = index.entries
        rows = np.flatnonzero(allowed)
        self._order = rows[np.argsort(-scores[rows], kind="stable")]
        self._ranks = np.zeros(len(scores), dtype=int)
        self._ranks[self._order] = np.arange(1, len(rows) + 1)

    def __iter__(self) -> Iterator[str]:
        return (self._names[row] for row in self._order)

    def get(self, name: str) -> Ranked | None:
        """Return a tool's rank and score, or None if the tool is unknown or not allowed."""
        row = self._rows.get(name)
        if row is None or not self._ranks[row]:
            return None
        return Ranked(name, int(self._ranks[row]), round(float(self._scores[row]), 4))

    def tokens(self, name: str) -> int:
        """Return the size of a tool's schema in tokens."""
        return self._entries[self._rows[name]].tokens

    def is_related(self, name: str) -> bool:
        """Say whether a tool is relevant to the message at all, however it ranks among the others.

        One of the tool's texts or requests must be close to the message in meaning. Shared keywords
        lower the threshold.
        """
        reading, row = self._reading, self._rows.get(name)
        if row is None:
            return False
        entry = self._entries[row]
        if reading is None:
            return bool(self._scores[row] > 0)
        known = np.concatenate([entry.text_terms, entry.request_terms])[:, 0]
        has_term = np.isin(count_terms(reading.passages[0].terms)[:, 0], known)
        if entry.vectors is None:
            return bool(has_term.any())
        texts = np.delete(entry.vectors, slice(2, 2 + len(entry.operation.nouns)), axis=0)
        cosines = unit(texts - reading.neutral) @ unit(reading.vectors - reading.neutral).T
        bonus = TERMS_BONUS * has_term.sum() / max(len(has_term), 1)
        return bool(
            cosines.max() + bonus
            >= RELATED_COSINE + COSINE_PER_LOG_TOOLS * np.log(len(self._order))
        )

    def among(self, names: Iterable[str]) -> list[Ranked]:
        """Return the ranks of the named tools, best first, skipping unknown or forbidden tools."""
        return sorted(filter(None, map(self.get, names)), key=lambda ranked: ranked.rank)


class Ranker:
    """Ranks tools for a dialogue, by meaning and keywords. Not thread-safe."""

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
        """Rank the allowed tools for the dialogue's last message.

        `popularity` is added to each tool's frequency of use. `user_id` finds a message that was
        embedded ahead.
        """
        if not (index.embedded & allowed).any():
            return rank_by_keywords(index, allowed, dialogue)
        reading = self.reader.read(dialogue, user_id)
        found = signals(index, reading, lessons)
        if popularity is not None:
            found["use"] = found["use"] + popularity
        chances = vote(reading, found, allowed, self._weights)
        chances = with_prerequisites(index, reading, chances, self._weights)
        return Ranking(index, allowed, chances, reading)


def vote(reading: EmbeddedDialogue, found: Signals, allowed: Mask, weights: Weights) -> Floats:
    """Combine the weighted signals into each tool's probability of being the one asked for."""
    scores = np.zeros((len(reading.passages), len(allowed)), dtype=np.float32)
    for name, signal in found.items():
        scores += weights[name] * signal
    scores[:, ~allowed] = -np.inf
    features = passage_features(reading, found, allowed)
    importance = [sum(weights[name] * value for name, value in each.items()) for each in features]
    return _softmax(np.array(importance, dtype=np.float32)) @ _softmax(scores)


def passage_features(
    reading: EmbeddedDialogue, found: Signals, allowed: Mask
) -> list[dict[str, float]]:
    """Return each passage's features, such as being a clause, which set the weight of its vote."""
    match = text_match(found) + found.get("all requests", 0)
    best = match.max(axis=1, where=allowed, initial=0).tolist()
    return [p.features | {"best match": b} for p, b in zip(reading.passages, best, strict=True)]


def rank_by_keywords(index: Index, allowed: Mask, dialogue: Sequence[Utterance]) -> Ranking:
    """Rank tools by keywords alone, which needs no model and is quick enough for the event loop."""
    terms = [text.terms(text.abridge(dialogue[-1].text))]
    scores = (index.text_keywords.match(terms) + index.request_keywords.match(terms))[0]
    scores /= scores.max(initial=0) + 1
    scores[rows_of(index, [name for each in dialogue[-4:] for name in each.tools])] += 0.5
    return Ranking(index, allowed, scores)


def _softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares
