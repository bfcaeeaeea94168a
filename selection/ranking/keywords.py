"""BM25 over stemmed words."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats

SATURATION = 1.2
LENGTH_PENALTY = 0.4

Bag = NDArray[np.int64]  # A row of each term's hash and count.


def bag(terms: Iterable[str]) -> Bag:
    """Count terms by their hashes, so that an index is built from bags without a Python loop."""
    counts = Counter(map(hash, terms))
    return np.array(list(counts.items()), dtype=np.int64).reshape(-1, 2)


class Keywords:
    """An inverted index of one bag of terms for each tool."""

    def __init__(self, bags: Sequence[Bag]) -> None:
        self._size = len(bags)
        hashes, counts = np.concatenate([bag([]), *bags]).T
        rows = np.arange(len(bags)).repeat(np.array(list(map(len, bags)), dtype=int))
        lengths = np.bincount(rows, counts, len(bags))
        lengths = lengths * np.count_nonzero(lengths) / max(lengths.sum(), 1)
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths)
        gains = counts * (SATURATION + 1) / (counts + damping[rows])
        order = np.argsort(hashes)
        self._hashes, self._rows, self._gains = hashes[order], rows[order], gains[order]

    def match(self, queries: Sequence[Sequence[str]]) -> Floats:
        """Score every tool for each query. One mention of a word that one tool has is about 1."""
        asked = [
            (at, hash(term)) for at, query in enumerate(queries) for term in dict.fromkeys(query)
        ]
        query, hashes = np.array(asked, dtype=np.int64).reshape(-1, 2).T
        starts = self._hashes.searchsorted(hashes)
        counts = self._hashes.searchsorted(hashes, "right") - starts
        # Each term's run of places in the index, end to end.
        hits = np.arange(counts.sum()) + (starts - (np.cumsum(counts) - counts)).repeat(counts)
        rarity = np.log((self._size + 1) / (counts + 0.5)) / math.log(self._size + 2)
        cells = (query * self._size).repeat(counts) + self._rows[hits]
        gains = rarity.repeat(counts) * self._gains[hits]
        scores = np.bincount(cells, gains, len(queries) * self._size)
        return scores.reshape(len(queries), self._size).astype(np.float32)
