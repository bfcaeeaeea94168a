"""Every enabled tool, in the form that ranking reads. An index never changes once it is built."""

from collections.abc import Iterable, Sequence
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Floats, unit
from selection.ranking.entries import IndexEntry
from selection.ranking.keywords import Bags, Keywords
from selection.ranking.operations import Action
from selection.ranking.prerequisites import Lookups

BLOCK = 1000


class _Stack:
    """Vectors in one array, with the sums that centring them needs."""

    def __init__(self, rows: Sequence[Floats]) -> None:
        self.rows = np.concatenate(rows) if rows else np.zeros((0, 0), dtype=np.float32)
        self.total = self.rows.sum(axis=0)
        self.squares = np.einsum("ij,ij->i", self.rows, self.rows)


class Vectors:
    """Rows that are compared with queries once their mean is taken out.

    What all of them have in common tells none apart. A few rows say little about what that is.
    """

    def __init__(self, stacks: Iterable[_Stack], *, prior: Floats | int = 0) -> None:
        self._stacks = [stack for stack in stacks if len(stack.rows)]
        total = sum((stack.total for stack in self._stacks), start=10 * prior)
        count = sum(len(stack.rows) for stack in self._stacks)
        self.mean = np.array(total / (count + 10), dtype=np.float32, ndmin=1)
        # The lengths of the centred rows, worked out without making a copy of them.
        squares = _joined(stack.squares - 2 * (stack.rows @ self.mean) for stack in self._stacks)
        self._lengths = np.sqrt((squares + self.mean @ self.mean).clip(min=1e-6), dtype=np.float32)

    def match(self, queries: Floats) -> Floats:
        """A row of products with the centred unit rows, for each query."""
        products = np.concatenate([queries @ stack.rows.T for stack in self._stacks], axis=1)
        centred: Floats = (products - (queries @ self.mean)[:, None]) / self._lengths
        return centred

    def cosines(self, queries: Floats) -> Floats:
        return self.match(unit(queries - self.mean))


class _Block:
    """Some entries as arrays. After an edit, only the blocks that it touched are made again."""

    def __init__(self, entries: Sequence[IndexEntry]) -> None:
        self.entries = entries
        self.text_terms = Bags([entry.text_terms for entry in entries])
        self.parameter_terms = Bags([entry.parameter_terms for entry in entries])
        self.request_terms = Bags([entry.request_terms for entry in entries])
        self.use = np.array([(entry.use or 2) - 2 for entry in entries])

        operations = [entry.operation for entry in entries]
        self.actions = np.array([each.action for each in operations])
        self.http = np.array([each.path != "" for each in operations])
        self.identifiers = np.array([each.identifiers for each in operations])
        self.noun_counts = np.array([len(each.nouns) for each in operations])
        self.collections = _integers(hash((e.source, e.operation.collection)) for e in entries)
        self.parents = _integers(hash((e.source, p)) for e in entries for p in e.operation.parents)

        self.embedded = np.array([entry.vectors is not None for entry in entries])
        known = [(e.operation.nouns, e.vectors) for e in entries if e.vectors is not None]
        self.purposes = _Stack([vectors[:1] for _, vectors in known])
        self.texts = _Stack([vectors[1:2] for _, vectors in known])
        words = {n: v[at : at + 1] for nouns, v in known for at, n in enumerate(nouns, start=2)}
        places = {noun: place for place, noun in enumerate(words)}
        self.nouns = _Stack(list(words.values()))
        self.noun_places = _integers(places[noun] for nouns, _ in known for noun in nouns)
        requests = [vectors[2 + len(nouns) :] for nouns, vectors in known]
        self.requests = _Stack(requests)
        self.request_counts = np.zeros(len(entries), dtype=int)
        self.request_counts[self.embedded] = list(map(len, requests))


class Index:
    def __init__(self, entries: Sequence[IndexEntry], *, last: "Index | None" = None) -> None:
        self.entries = entries
        self.names = [entry.name for entry in entries]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self._lookups: dict[int, Lookups] = {}
        blocks = _blocks(entries, reusing=last._blocks if last else [])
        self._blocks: list[_Block] = blocks

        self.text_keywords = Keywords([block.text_terms for block in blocks])
        self.parameter_keywords = Keywords([block.parameter_terms for block in blocks])
        self.request_keywords = Keywords([block.request_terms for block in blocks])
        self.use: Floats = _joined(block.use for block in blocks).astype(np.float32)

        self.actions = _joined(block.actions for block in blocks)
        self.http: Floats = _joined(block.http for block in blocks).astype(np.float32)
        known = np.maximum(self.http, self.actions != Action.OTHER)
        self.reads = np.where(self.actions <= Action.LIST, known, -known)  # And -1 for a write.
        self.identifiers = _joined(block.identifiers for block in blocks)
        self.noun_counts = _joined(block.noun_counts for block in blocks)
        parents = np.sort(_joined(block.parents for block in blocks))
        own = _joined(block.collections for block in blocks)
        self.paths_below = parents.searchsorted(own, "right") - parents.searchsorted(own, "left")

        # These vectors are only those of the embedded tools, in order.
        self.embedded = _joined(block.embedded for block in blocks).astype(bool)
        self.purposes = Vectors(block.purposes for block in blocks)
        self.texts = Vectors(block.texts for block in blocks)
        self.nouns = Vectors(block.nouns for block in blocks)
        starts = np.cumsum([0, *(len(block.nouns.rows) for block in blocks)])
        self.noun_places = _joined(b.noun_places + starts[at] for at, b in enumerate(blocks))
        self.requests = Vectors((block.requests for block in blocks), prior=self.purposes.mean)
        self.request_counts = _joined(block.request_counts for block in blocks)

    def needs(self, row: int) -> list[list[int]]:
        """For each step before a tool, by its profile or by a guess, the rows that would do."""
        entry = self.entries[row]
        if entry.use is not None:
            return [[self.rows[name]] for name in entry.needs if name in self.rows]
        if entry.source not in self._lookups:
            same = [(at, e) for at, e in enumerate(self.entries) if e.source == entry.source]
            self._lookups[entry.source] = Lookups([(at, each.operation) for at, each in same])
        return self._lookups[entry.source].needed_by(entry.operation)


def _blocks(entries: Sequence[IndexEntry], *, reusing: Sequence[_Block]) -> list[_Block]:
    blocks = []
    for number, start in enumerate(range(0, len(entries), BLOCK)):
        part = entries[start : start + BLOCK]
        old = reusing[number].entries if number < len(reusing) else ()
        unchanged = len(old) == len(part) and all(map(is_, old, part))
        blocks.append(reusing[number] if unchanged else _Block(part))
    return blocks


def _integers(values: Iterable[int]) -> NDArray[np.int64]:
    return np.fromiter(values, dtype=np.int64)


def _joined(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([_integers(()), *arrays])
