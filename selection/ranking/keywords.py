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
    """Count terms by their hashes, so that an index is rebuilt from bags without a Python loop."""
    counts = Counter(map(hash, terms))
    return np.array(list(counts.items()), dtype=np.int64).reshape(-1, 2)


class Bags:
    """Several bags, end to end."""

    def __init__(self, bags: Sequence[Bag]) -> None:
        hashes, counts = np.concatenate([bag([]), *bags]).T
        self.hashes, self.counts = hashes.copy(), counts.astype(np.int32)
        self.sizes = np.array(list(map(len, bags)), dtype=int)
        self.lengths = np.bincount(np.arange(len(bags)).repeat(self.sizes), counts, len(bags))


class Keywords:
    """Scans every bag for each query. Sorting them by term would make an edit slow to count."""

    def __init__(self, parts: Sequence[Bags]) -> None:
        parts = parts or [Bags([])]
        self._hashes = np.concatenate([part.hashes for part in parts])
        self._short_hashes = self._hashes.astype(np.uint16)
        self._counts = np.concatenate([part.counts for part in parts])
        self._ends = np.concatenate([part.sizes for part in parts]).cumsum()
        self._size = len(self._ends)
        lengths = np.concatenate([part.lengths for part in parts])
        lengths = lengths * np.count_nonzero(lengths) / max(lengths.sum(), 1)
        self._damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths)

    def match(self, queries: Sequence[Sequence[str]]) -> Floats:
        """A row of scores for each query. One mention of a word that one bag has scores about 1."""
        asked = [np.array([hash(term) for term in query], dtype=np.int64) for query in queries]
        hashes = np.unique(np.concatenate(asked))
        sieve = np.zeros(2**16, dtype=bool)
        sieve[hashes.astype(np.uint16)] = True
        hits = np.flatnonzero(sieve.take(self._short_hashes))
        terms = hashes.searchsorted(self._hashes[hits]).clip(max=len(hashes) - 1)
        exact = hashes[terms] == self._hashes[hits]
        terms, hits = terms[exact], hits[exact]
        rows, counts = self._ends.searchsorted(hits, "right"), self._counts[hits]
        rarity = np.log((self._size + 1) / (np.bincount(terms)[terms] + 0.5))
        gains = rarity * counts * (SATURATION + 1) / (counts + self._damping[rows])
        scores = np.zeros((len(queries), self._size), dtype=np.float32)
        for row, query in zip(scores, asked, strict=True):
            in_query = np.bincount(hashes.searchsorted(query), minlength=len(hashes)) > 0
            row[:] = np.bincount(rows, gains * in_query[terms], self._size)
        return scores / np.float32(math.log(self._size + 2))
