"""Every enabled tool, in the form that ranking reads. An index never changes once it is built."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from selection.embedding import Embedder, Floats, unit
from selection.ranking import text
from selection.ranking.keywords import Bag, Keywords, bag
from selection.ranking.prerequisites import Prerequisites, Role, role_of

NAME = 0.2  # The name's share in a tool's vector, beside its summary's 1.
REQUESTS = 3.0  # The most that requests can weigh, beside the tool's own text.
HALF_TAUGHT = 2  # With this many requests, they have half that weight.
USER_WEIGHT = 0.5  # All of one user's lessons for a tool weigh this much, beside an example's 1.


class Entry(NamedTuple):
    """One tool's share of the work, which the next index reuses if the tool hasn't changed."""

    name: str
    words: Bag
    role: Role
    vector: Floats | None  # None until the tool's present text has been embedded.
    taught: float  # How much of the vector comes from requests, from 0 to 1.


def tool_vector(
    embedder: Embedder,
    name: str,
    description: str,
    schema: Mapping[str, Any],
    *,
    requests: Sequence[tuple[Floats, float]] = (),
) -> tuple[Floats, float]:
    """A tool's vector, drawn toward the weighted requests that it serves, and how far it was."""
    summary = embedder.embed(text.summary(name, description, schema))
    own = unit(summary + NAME * embedder.embed(" ".join(text.words(name))))
    if not requests:
        return own, 0
    vectors, weights = zip(*requests, strict=True)
    taught = sum(weights) / (sum(weights) + HALF_TAUGHT)
    asked = np.average(vectors, axis=0, weights=weights)
    blend = (own + REQUESTS * taught * asked) / (1 + REQUESTS * taught)
    return blend.astype(np.float32), taught


def make_entry(
    name: str,
    description: str,
    schema: Mapping[str, Any],
    *,
    vector: Floats | None = None,
    examples: str = "",
    taught: float = 0,
) -> Entry:
    words = bag(text.terms(f"{text.full_text(name, description, schema)} {examples}"))
    return Entry(name, words, role_of(name, schema), vector, taught)


class Index:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.names = [entry.name for entry in entries]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.embedded = np.array([entry.vector is not None for entry in entries], dtype=bool)
        self.taught = np.array([entry.taught for entry in entries], dtype=np.float32)
        self.vectors = np.zeros((len(entries), 0), dtype=np.float32)
        if known := [entry.vector for entry in entries if entry.vector is not None]:
            stacked = np.array(known)
            # What all tools have in common tells none apart. A few tools say little about that.
            stacked -= stacked.sum(axis=0) / (len(known) + 10)
            self.vectors = np.zeros((len(entries), stacked.shape[1]), dtype=np.float32)
            self.vectors[self.embedded] = unit(stacked)
        self.keywords = Keywords([entry.words for entry in entries])
        roles = [entry.role for entry in entries]
        self.prerequisites = Prerequisites(roles, self.keywords, self.vectors)
