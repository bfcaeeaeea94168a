"""Scores selection on labelled requests, with plain cosine and random order as baselines."""

import random
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from selection.embedding import Embedder
from selection.evaluation.cases import Case
from selection.ranking.cut import SIZE, cut, pinned_and_called, worth_adding
from selection.ranking.index import Index
from selection.ranking.ranker import Ranker, Utterance


class CaseResult(NamedTuple):
    """The tools that were sent for a labelled request, and the ranks of the expected tools."""

    case: Case
    sent: list[str]
    ranks: list[int]  # Of the expected tools.

    @property
    def missed(self) -> list[tuple[str, int]]:
        """The name and rank of each expected tool that was not sent, nor any alternative."""
        expected = zip(self.case.choices, self.ranks, strict=True)
        return [(names[0], rank) for names, rank in expected if set(names).isdisjoint(self.sent)]


class Scores(NamedTuple):
    complete: float  # The share of cases that were sent every tool they need.
    recall: float
    mrr: float  # Of the best-ranked expected tool.


def score(outcomes: Sequence[CaseResult]) -> Scores:
    """Average the results into the share of complete cases, recall and mean reciprocal rank."""
    return Scores(
        complete=fmean(not each.missed for each in outcomes),
        recall=fmean(1 - len(each.missed) / len(each.ranks) for each in outcomes),
        mrr=fmean(1 / min(each.ranks) for each in outcomes),
    )


def turns(dialogue: Sequence[Utterance]) -> list[Sequence[Utterance]]:
    """List the dialogue as it stood after each of the user's messages."""
    return [dialogue[:end] for end, said in enumerate(dialogue, start=1) if said.role == "user"]


def by_selection(
    ranker: Ranker,
    index: Index,
    cases: Sequence[Case],
    *,
    size: int = SIZE,
    pinned: Sequence[str] = (),
) -> Iterator[CaseResult]:
    """Run selection on each case, keeping earlier messages' tools as a conversation does."""
    allowed = np.ones(len(index.names), dtype=bool)
    for case in cases:
        sent: list[str] = []
        for so_far in turns(case.dialogue):
            ranking = ranker.rank(index, allowed, so_far)
            kept = pinned_and_called(pinned, so_far, available=index.rows)
            best = cut(ranking, pinned=kept, size=size)
            sent = (
                list(dict.fromkeys(sent + worth_adding(ranking, best, kept=kept))) if sent else best
            )
        yield _outcome(case, sent, order=list(ranking))


def by_plain_cosine(
    embedder: Embedder, descriptions: Mapping[str, str], cases: Sequence[Case], *, size: int = SIZE
) -> Iterator[CaseResult]:
    """Rank tools for each case by the cosine of their name and description with the message."""
    names = list(descriptions)
    vectors = np.array([embedder.embed(f"{name}: {descriptions[name]}") for name in names])
    for case in cases:
        similarity = vectors @ embedder.embed(case.dialogue[-1].text)
        order = [names[row] for row in np.argsort(-similarity)]
        yield _outcome(case, order[:size], order=order)


def by_chance(
    names: Sequence[str], cases: Sequence[Case], *, size: int = SIZE
) -> Iterator[CaseResult]:
    """Rank tools at random for each case, with a fixed seed."""
    dice = random.Random(0)
    for case in cases:
        order = dice.sample(names, len(names))
        yield _outcome(case, order[:size], order=order)


def _outcome(case: Case, sent: list[str], *, order: list[str]) -> CaseResult:
    ranks = [min(order.index(n) for n in names if n in order) + 1 for names in case.choices]
    return CaseResult(case, sent, ranks)
