"""How well a ranking serves labelled requests, beside plain cosine and chance."""

import random
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from selection.embedding import Embedder
from selection.evaluation.cases import Case
from selection.ranking.cut import SIZE, cut
from selection.ranking.index import Index
from selection.ranking.ranker import Ranker, Ranking, Utterance


class Outcome(NamedTuple):
    case: Case
    sent: list[str]
    ranks: list[int]  # Of the expected tools.

    @property
    def missed(self) -> list[tuple[str, int]]:
        expected = zip(self.case.expected, self.ranks, strict=True)
        return [(name, rank) for name, rank in expected if name not in self.sent]


class Scores(NamedTuple):
    complete: float  # The share of cases that were sent every tool they need.
    recall: float
    mrr: float  # Of the best-ranked expected tool.


def score(outcomes: Sequence[Outcome]) -> Scores:
    return Scores(
        complete=fmean(not each.missed for each in outcomes),
        recall=fmean(1 - len(each.missed) / len(each.ranks) for each in outcomes),
        mrr=fmean(1 / min(each.ranks) for each in outcomes),
    )


def rankings(ranker: Ranker, index: Index, dialogue: Sequence[Utterance]) -> Iterator[Ranking]:
    """The ranking at each of the user's messages, with every tool permitted."""
    allowed = np.ones(len(index.names), dtype=bool)
    for end, utterance in enumerate(dialogue, start=1):
        if utterance.role == "user":
            yield ranker.rank(index, allowed, dialogue[:end])


def by_selection(
    ranker: Ranker,
    index: Index,
    cases: Sequence[Case],
    *,
    size: int = SIZE,
    pinned: Sequence[str] = (),
) -> Iterator[Outcome]:
    """Each conversation is replayed from its start, since an earlier offer may be kept."""
    for case in cases:
        sent: list[str] = []
        for ranking in rankings(ranker, index, case.dialogue):
            sent = cut(ranking, pinned=pinned, previous=sent, size=size)
        yield _outcome(case, sent, order=list(ranking))


def by_plain_cosine(
    embedder: Embedder, descriptions: Mapping[str, str], cases: Sequence[Case], *, size: int = SIZE
) -> Iterator[Outcome]:
    """The last message against "name: description"."""
    names = list(descriptions)
    vectors = np.array([embedder.embed(f"{name}: {descriptions[name]}") for name in names])
    for case in cases:
        similarity = vectors @ embedder.embed(case.dialogue[-1].text)
        order = [names[row] for row in np.argsort(-similarity)]
        yield _outcome(case, order[:size], order=order)


def by_chance(
    names: Sequence[str], cases: Sequence[Case], *, size: int = SIZE
) -> Iterator[Outcome]:
    dice = random.Random(0)
    for case in cases:
        order = dice.sample(names, len(names))
        yield _outcome(case, order[:size], order=order)


def _outcome(case: Case, sent: list[str], *, order: list[str]) -> Outcome:
    return Outcome(case, sent, [order.index(name) + 1 for name in case.expected])
