"""Scores tools against search terms with BM25."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats

SATURATION = 1.2
LENGTH_PENALTY = 0.4

TermCounts = NDArray[np.int64]  # A row of each term's hash and count.


def count_terms(terms: Iterable[str]) -> TermCounts:
    """Count terms, as rows of (hash, count), so that NumPy can build an index without a loop."""
    counts = Counter(map(hash, terms))
    return np.array(list(counts.items()), dtype=np.int64).reshape(-1, 2)


class KeywordIndex:
    """A BM25 inverted index, in which each tool is one document."""

    def __init__(self, documents: Sequence[TermCounts]) -> None:
        self._size = len(documents)
        hashes, counts = np.concatenate([count_terms([]), *documents]).T
        rows = np.arange(len(documents)).repeat(np.array(list(map(len, documents)), dtype=int))
        lengths = np.bincount(rows, counts, len(documents))
        lengths = lengths * np.count_nonzero(lengths) / max(lengths.sum(), 1)
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths)
        gains = counts * (SATURATION + 1) / (counts + damping[rows])
        order = np.argsort(hashes)
        self._hashes, self._rows = hashes[order], rows[order]
        _, holders = np.unique(self._hashes, return_counts=True)
        rarity = np.log((self._size + 1) / (holders + 0.5)) / math.log(self._size + 2)
        self._gains = gains[order] * rarity.repeat(holders)
        # Each tool's score for a query that has all of its terms.
        self.best_possible = np.bincount(self._rows, self._gains, self._size).astype(np.float32)

    def match(self, queries: Sequence[Sequence[str]]) -> Floats:
        """Return each query's BM25 score for each tool. A term unique to a tool scores about 1."""
        asked = [
            (at, hash(term)) for at, query in enumerate(queries) for term in dict.fromkeys(query)
        ]
        query, hashes = np.array(asked, dtype=np.int64).reshape(-1, 2).T
        starts = self._hashes.searchsorted(hashes)
        counts = self._hashes.searchsorted(hashes, "right") - starts
        # Each term's run of places in the index, end to end.
        hits = np.arange(counts.sum()) + (starts - (np.cumsum(counts) - counts)).repeat(counts)
        cells = (query * self._size).repeat(counts) + self._rows[hits]
        scores = np.bincount(cells, self._gains[hits], len(queries) * self._size)
        return scores.reshape(len(queries), self._size).astype(np.float32)
