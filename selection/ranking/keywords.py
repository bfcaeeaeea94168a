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
    """Hashes stand for terms, so that an index is rebuilt from bags without a Python loop."""
    counts = Counter(map(hash, terms))
    return np.array(list(counts.items()), dtype=np.int64).reshape(-1, 2)


class Keywords:
    def __init__(self, bags: Sequence[Bag]) -> None:
        self._size = len(bags)
        hashes, counts = np.concatenate([bag([]), *bags]).T
        rows = np.repeat(np.arange(self._size), [len(each) for each in bags])
        lengths = np.bincount(rows, counts)[rows] * self._size / max(counts.sum(), 1)
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths)
        weights = counts * (SATURATION + 1) / (counts + damping)
        order = np.argsort(hashes)
        self._hashes, self._rows = hashes[order], rows[order]
        self._weights = weights[order].astype(np.float32)

    def match(self, terms: Iterable[str]) -> Floats:
        """Every row's score, from 0 to under 1. One common word alone doesn't get near 1."""
        scores = np.zeros(self._size, dtype=np.float32)
        hashes = [hash(term) for term in dict.fromkeys(terms)]
        starts = self._hashes.searchsorted(hashes, "left").tolist()
        ends = self._hashes.searchsorted(hashes, "right").tolist()
        for start, end in zip(starts, ends, strict=True):
            if start < end:
                rarity = math.log((self._size + 1) / (end - start + 0.5))
                scores[self._rows[start:end]] += rarity * self._weights[start:end]
        scores /= scores.max(initial=0) + math.log(self._size + 2)
        return scores
