"""A dialogue in, each tool's chance of being needed out. docs/selection.md measures each signal."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from selection.embedding import Embedder, Floats, unit
from selection.ranking import text
from selection.ranking.index import Index

Mask = NDArray[np.bool_]

UTTERANCES = 12
MESSAGE_TOKENS = 96  # The model's time grows with each token. Keywords still see the rest.
REPLY_CHARACTERS = 150
REMEMBERED_MESSAGES = 2000
SHORTLIST = 128  # Tools that are compared with each token.

# Added to, or taken from, a cosine.
KEYWORDS, FAMILY, TAUGHT = 0.35, 0.15, 0.1

# How scores become votes.
SPREAD, CLAUSE_SPREAD = 0.08, 0.04  # A clause asks for one tool; a message may ask for several.
CONFIDENCE = 3.0
CLAUSE, REPLY, EARLIER = 0.3, 0.3, 0.3  # Beside the whole message's 1.
DECAY, ANSWERED = 0.7, 0.3
JUST_CALLED = 0.02  # Keeps a tool in the cut for a follow-up such as "same for Globex".


class Utterance(NamedTuple):
    role: Literal["user", "assistant"]
    text: str
    tools: tuple[str, ...] = ()  # The names that this assistant message called.


class Ranked(NamedTuple):
    name: str
    rank: int
    score: float


class Ranking:
    """The allowed tools in order of score."""

    def __init__(self, index: Index, allowed: Mask, scores: Floats) -> None:
        self._names, self._rows, self._scores = index.names, index.rows, scores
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

    def among(self, names: Iterable[str]) -> list[Ranked]:
        return sorted(filter(None, map(self.get, names)), key=lambda ranked: ranked.rank)


class _View(NamedTuple):
    """One stretch of the dialogue, which votes for tools on its own."""

    text: str
    vector: Floats
    weight: float
    spread: float


class Ranker:
    """For one thread at a time."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._remembered: OrderedDict[int, Floats] = OrderedDict()

    def rank(self, index: Index, allowed: Mask, dialogue: Sequence[Utterance]) -> Ranking:
        if not (index.embedded & allowed).any():
            return rank_by_keywords(index, allowed, dialogue)
        dialogue = dialogue[-UTTERANCES:]
        message = text.abridge(dialogue[-1].text)
        clauses, tokens = self._read(message)
        views = [_View(message, self._vector(message), 1, SPREAD), *clauses]
        views += self._history(dialogue[:-1])
        called = [_rows(index, each.tools) for each in dialogue if each.tools]
        scores = _score(index, allowed, views, tokens, called={*chain(*called)})
        chances = _vote(views, scores)
        if called:
            chances[called[-1]] += JUST_CALLED
        return Ranking(index, allowed, index.prerequisites.lift(chances * allowed, message))

    def _read(self, message: str) -> tuple[list[_View], Floats]:
        """A message's clauses, if it has several, and its token vectors."""
        clauses = text.clauses(message)
        parts = self._embedder.read(clauses, budget=MESSAGE_TOKENS)
        tokens = np.concatenate(parts)
        self._remembered[hash(message)] = unit(tokens.mean(axis=0))
        self._remembered.move_to_end(hash(message))
        if len(self._remembered) > REMEMBERED_MESSAGES:
            self._remembered.popitem(last=False)
        views = [
            _View(clause, unit(part.mean(axis=0)), CLAUSE, CLAUSE_SPREAD)
            for clause, part in zip(clauses, parts, strict=True)
        ]
        return views if len(views) > 1 else [], tokens

    def _vector(self, message: str) -> Floats:
        if hash(message) not in self._remembered:
            self._read(message)
        return self._remembered[hash(message)]

    def _history(self, earlier: Sequence[Utterance]) -> list[_View]:
        asked = [at for at, each in enumerate(earlier) if each.role == "user"][::-1][:3]
        if not asked:
            return []
        replies = earlier[asked[0] + 1 :]
        # A request that led to no call is probably still open: the user is filling in details.
        weight = ANSWERED if any(reply.tools for reply in replies) else 1
        said = [(earlier[at].text, EARLIER * DECAY**age) for age, at in enumerate(asked)]
        said = [(text.abridge(message), share) for message, share in said]
        if replies and replies[-1].text:  # Its end holds the question that is being answered.
            said.append((replies[-1].text[-REPLY_CHARACTERS:], REPLY))
        return [_View(each, self._vector(each), weight * share, SPREAD) for each, share in said]


def rank_by_keywords(index: Index, allowed: Mask, dialogue: Sequence[Utterance]) -> Ranking:
    """The ranking of last resort: it needs no model, and is quick enough for the event loop."""
    scores = index.keywords.match(text.terms(text.abridge(dialogue[-1].text)))
    scores[_rows(index, [name for each in dialogue[-4:] for name in each.tools])] += 0.5
    return Ranking(index, allowed, scores)


def _score(
    index: Index, allowed: Mask, views: Sequence[_View], tokens: Floats, *, called: set[int]
) -> Floats:
    """A row for each view, the first of which is the message that `tokens` come from."""
    keywords = np.array([index.keywords.match(text.terms(view.text)) for view in views])
    meaning = (index.vectors @ np.array([view.vector for view in views]).T).T.copy()
    if not index.embedded.all():  # Keywords stand in for a vector that is on its way.
        meaning[:, ~index.embedded] = keywords[:, ~index.embedded] / 2
    scores: Floats = meaning + KEYWORDS * keywords
    # Requests resemble each other more than they resemble descriptions, which would let tools
    # with examples crowd out those without.
    scores -= TAUGHT * index.taught
    if called:
        kinship = index.vectors @ index.vectors[sorted(called)].T
        scores += FAMILY * kinship.max(axis=1).clip(min=0)
    scores[:, ~allowed] = -np.inf

    # A tool that answers one phrase is lost in a message's average, so look token by token.
    best = np.argsort(-scores[0])[:SHORTLIST]
    best = best[index.embedded[best]]
    gain = (unit(tokens) @ index.vectors[best].T).max(axis=0) - meaning[0, best]
    scores[0, best] += gain - gain.min(initial=0)
    return scores


def _vote(views: Sequence[_View], scores: Floats) -> Floats:
    """Each view shares one vote among the tools. A view that matches nothing well counts less."""
    best = scores.max(axis=1, keepdims=True)
    votes = np.exp((scores - best) / np.array([[view.spread] for view in views], dtype=np.float32))
    weights = np.array([view.weight for view in views]) * np.exp(CONFIDENCE * best[:, 0])
    chances: Floats = (weights / weights.sum() / votes.sum(axis=1)).astype(np.float32) @ votes
    return chances


def _rows(index: Index, names: Sequence[str]) -> list[int]:
    return [index.rows[name] for name in names if name in index.rows]
