"""Every enabled tool, in the form that ranking reads. An index never changes once it is built."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from selection.embedding import Floats, unit
from selection.ranking import text
from selection.ranking.keywords import Bag, Keywords, bag
from selection.ranking.operations import Action, Operation, operation_of
from selection.ranking.prerequisites import Lookups


class Described(NamedTuple):
    """What ranking knows of a tool: its own text, its profile, and admins' examples."""

    name: str
    description: str
    schema: Mapping[str, Any]
    binding: Mapping[str, Any] = {}
    source: int = 0
    requests: Sequence[str] = ()
    use: int | None = None  # None without a profile.
    needs: Sequence[str] = ()


class Entry(NamedTuple):
    """One tool's share of the work, which the next index reuses if the tool hasn't changed."""

    name: str
    source: int
    operation: Operation
    parents: list[tuple[int, str]]
    use: int | None
    needs: Sequence[str]
    text_terms: Bag
    parameter_terms: Bag
    request_terms: Bag
    vectors: Floats | None  # From `tool_vectors`. None until its present text has been embedded.


def tool_vectors(embed: Callable[[str], Floats], tool: Described) -> Floats:
    """Rows for the tool's purpose, its whole text, each noun of its name, and each request."""
    name = " ".join(text.words(tool.name))
    whole = embed(text.summary(tool.name, tool.description, tool.schema))
    purpose = (embed(name) + embed(text.first_sentence(tool.description) or name) + whole) / 3
    nouns = operation_of(tool.name, tool.schema, tool.binding).nouns
    requests = map(text.without_identifiers, tool.requests)
    return np.array([purpose, whole, *map(embed, nouns), *map(embed, requests)])


def make_entry(tool: Described, vectors: Floats | None) -> Entry:
    operation = operation_of(tool.name, tool.schema, tool.binding)
    return Entry(
        name=tool.name,
        source=tool.source,
        operation=operation,
        parents=[(tool.source, path) for path in operation.parents],
        use=tool.use,
        needs=tool.needs,
        text_terms=bag(text.terms(text.full_text(tool.name, tool.description, tool.schema))),
        parameter_terms=bag(text.terms(text.parameter_text(tool.schema))),
        request_terms=bag(text.terms(" ".join(tool.requests))),
        vectors=vectors,
    )


class Vectors:
    """Rows that are compared with queries once their mean is taken out.

    What all of them have in common tells none apart. A few rows say little about what that is.
    """

    def __init__(self, rows: Sequence[Floats], *, width: int, prior: Floats | None = None) -> None:
        self.rows = np.concatenate([np.zeros((0, width), dtype=np.float32), *rows])
        total = np.ones(len(self.rows), dtype=np.float32) @ self.rows
        self.mean: Floats = (total + (0 if prior is None else 10 * prior)) / (len(self.rows) + 10)
        # The lengths of the centred rows, worked out without making a copy of them.
        squares = np.einsum("ij,ij->i", self.rows, self.rows)
        squares += self.mean @ self.mean - 2 * (self.rows @ self.mean)
        self._lengths = np.sqrt(squares.clip(min=1e-6))

    def match(self, queries: Floats) -> Floats:
        """A row of products with the centred unit rows, for each query."""
        products: Floats = ((self.rows @ queries.T - queries @ self.mean).T) / self._lengths
        return products

    def cosines(self, queries: Floats) -> Floats:
        return self.match(unit(queries - self.mean))


class Index:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.names = [entry.name for entry in entries]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.text_keywords = Keywords([entry.text_terms for entry in entries])
        self.parameter_keywords = Keywords([entry.parameter_terms for entry in entries])
        self.request_keywords = Keywords([entry.request_terms for entry in entries])
        self.use = _floats([(entry.use or 2) - 2 for entry in entries])
        self._lookups: dict[int, Lookups] = {}
        self._read_operations()
        self._stack_vectors()

    def needs(self, row: int) -> list[list[int]]:
        """For each step before a tool, by its profile or by a guess, the rows that would do."""
        entry = self.entries[row]
        if entry.use is not None:
            return [[self.rows[name]] for name in entry.needs if name in self.rows]
        if entry.source not in self._lookups:
            same = [(at, e) for at, e in enumerate(self.entries) if e.source == entry.source]
            self._lookups[entry.source] = Lookups([(at, each.operation) for at, each in same])
        return self._lookups[entry.source].needed_by(entry.operation)

    def _read_operations(self) -> None:
        operations = [entry.operation for entry in self.entries]
        self.actions = np.array([each.action for each in operations], dtype=int)
        self.http = _floats([each.path != "" for each in operations])
        known = np.maximum(self.http, self.actions != Action.OTHER)
        self.reads = np.where(self.actions <= Action.LIST, known, -known)
        self.identifiers = _floats([each.identifiers for each in operations])
        self.nouns_in_name = _floats([len(each.nouns) for each in operations])
        below = Counter(chain.from_iterable(entry.parents for entry in self.entries))
        self.paths_below = _floats([below[e.source, e.operation.collection] for e in self.entries])

    def _stack_vectors(self) -> None:
        self.embedded = np.array([entry.vectors is not None for entry in self.entries], dtype=bool)
        known = [(e.operation.nouns, e.vectors) for e in self.entries if e.vectors is not None]
        width = known[0][1].shape[1] if known else 0
        self.purposes = Vectors([vectors[:1] for _, vectors in known], width=width)
        self.texts = Vectors([vectors[1:2] for _, vectors in known], width=width)

        vocabulary: dict[str, Floats] = {}
        for nouns, vectors in known:
            for at, noun in enumerate(nouns, start=2):
                if noun not in vocabulary:
                    vocabulary[noun] = vectors[at : at + 1]
        self.nouns = Vectors(list(vocabulary.values()), width=width)
        places = {noun: place for place, noun in enumerate(vocabulary)}
        self.noun_places = np.array([places[n] for nouns, _ in known for n in nouns], dtype=int)
        self.noun_counts = self.nouns_in_name[self.embedded].astype(int)

        requests = [vectors[2 + len(nouns) :] for nouns, vectors in known]
        self.requests = Vectors(requests, width=width, prior=self.purposes.mean)
        self.request_counts = np.zeros(len(self.entries), dtype=int)
        self.request_counts[self.embedded] = list(map(len, requests))


def _floats(values: Sequence[float]) -> Floats:
    return np.array(values, dtype=np.float32)
