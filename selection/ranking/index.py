"""Holds the enabled tools as NumPy arrays for ranking. An index never changes once built."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats, unit
from selection.ranking import text
from selection.ranking.entries import IndexEntry
from selection.ranking.forms import FORMS
from selection.ranking.keywords import KeywordIndex
from selection.ranking.operations import Action
from selection.ranking.prerequisites import Prerequisites


class CentredVectors:
    """Embeddings with their mean subtracted, scaled to length 1.

    Centring removes what all the texts share. A few rows give a poor mean, so the mean is smoothed
    with ten copies of `prior`.
    """

    def __init__(self, parts: Sequence[Floats], *, prior: Floats | int = 0) -> None:
        rows = np.concatenate(parts) if parts else np.zeros((0, np.size(prior)), dtype=np.float32)
        self.mean: Floats = (rows.sum(axis=0) + 10 * prior) / np.float32(len(rows) + 10)
        rows -= self.mean
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows).clip(min=1e-6))[:, None]
        self.rows = rows

    def match(self, queries: Floats) -> Floats:
        """Return the dot product of each query vector with each stored vector."""
        return (self.rows @ queries.T).T  # BLAS is faster with the tall matrix first.

    def cosines(self, queries: Floats) -> Floats:
        """Centre the query vectors, and return the cosine of each with each stored vector."""
        return self.match(unit(queries - self.mean))


class Groups:
    """A grouping of tools by a key, such as their source, for aggregating scores by group."""

    def __init__(self, keys: Iterable[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self.group = _integers(numbers.setdefault(key, len(numbers)) for key in keys)
        sizes = np.bincount(self.group)
        self._order, self._starts = np.argsort(self.group), np.cumsum(sizes) - sizes
        self.sizes = sizes[self.group].astype(np.float32)

    def best(self, values: Floats) -> Floats:
        """Replace each tool's value with the highest value in the tool's group."""
        return np.maximum.reduceat(values[..., self._order], self._starts, -1)[..., self.group]

    def total(self, values: Floats) -> Floats:
        """Replace each tool's value with the sum of the values in the tool's group."""
        return np.add.reduceat(values[..., self._order], self._starts, -1)[..., self.group]


class Index:
    """The keywords, vectors and operations of all tools. A tool has the same row in every array."""

    def __init__(self, entries: Sequence[IndexEntry]) -> None:
        self.entries = entries
        self.names = [entry.name for entry in entries]
        self.rows = {name: row for row, name in enumerate(self.names)}

        self.text_keywords = KeywordIndex([entry.text_terms for entry in entries])
        self.name_keywords = KeywordIndex([entry.name_terms for entry in entries])
        self.bigrams = KeywordIndex([entry.bigrams for entry in entries])
        self.parameter_keywords = KeywordIndex([entry.parameter_terms for entry in entries])
        self.request_keywords = KeywordIndex([entry.request_terms for entry in entries])
        self.use: Floats = _integers((entry.use or 2) - 2 for entry in entries).astype(np.float32)

        operations = [entry.operation for entry in entries]
        self.actions = _integers(each.action for each in operations)
        self.http: Floats = _integers(each.path != "" for each in operations).astype(np.float32)
        known = np.maximum(self.http, self.actions != Action.OTHER)
        self.reads = np.where(self.actions <= Action.LIST, known, -known)  # And -1 for a write.
        self.identifiers = _integers(each.identifiers for each in operations)
        self.noun_counts = _integers(len(each.nouns) for each in operations)
        self.prerequisites = Prerequisites(entries, self.rows)
        self.sources = Groups(entry.source for entry in entries)
        names = {entry.source: entry.source_name for entry in entries}
        self.source_words = [set(text.words(name)) for name in names.values()]  # By group.
        self.subjects = Groups((e.source, *text.terms(e.operation.nouns[-1])) for e in entries)
        forms = np.array([entry.forms for entry in entries], dtype=np.float32)
        self.forms = forms.reshape(-1, len(FORMS))

        # These vectors are only those of the embedded tools, in order.
        self.embedded = np.array([entry.vectors is not None for entry in entries], dtype=bool)
        embedded = [(e.operation.nouns, e.vectors) for e in entries if e.vectors is not None]
        self.purposes = CentredVectors([vectors[:1] for _, vectors in embedded])
        self.texts = CentredVectors([vectors[1:2] for _, vectors in embedded])
        words = {n: v[at : at + 1] for nouns, v in embedded for at, n in enumerate(nouns, start=2)}
        places = {noun: place for place, noun in enumerate(words)}
        self.nouns = CentredVectors(list(words.values()))
        self.noun_places = _integers(places[noun] for nouns, _ in embedded for noun in nouns)
        requests = [vectors[2 + len(nouns) :] for nouns, vectors in embedded]
        self.requests = CentredVectors(requests, prior=self.purposes.mean)
        self.request_counts = np.zeros(len(entries), dtype=int)
        self.request_counts[self.embedded] = list(map(len, requests))
        # For each tool with requests, the direction of those and its purpose together.
        counts = self.request_counts[self.embedded]
        sums = np.add.reduceat(self.requests.rows, (np.cumsum(counts) - counts)[counts > 0])
        self.centroids = unit(sums + self.purposes.rows[counts > 0])


def _integers(values: Iterable[int]) -> NDArray[np.int64]:
    return np.fromiter(values, dtype=np.int64)
