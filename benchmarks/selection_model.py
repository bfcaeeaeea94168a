"""The likelihood of labelled requests under the ranker, and the weights that maximise it."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from selection.embedding import Floats
from selection.ranking.chains import Need

PENALTY = 7e-4  # On the squares of the weights, with every signal scaled alike.
NEED_PENALTY = 2e-4
FLOOR = 1e-5  # Added to each chance, so that a hopeless case doesn't steer the fit.


class Sample(NamedTuple):
    """One case's signals, for a shortlist of tools and a random few that stand for the rest."""

    origin: str  # Its service, or its half of the public sets.
    importance: float
    signals: dict[str, Floats]  # Each with a row for every passage and a column for every tool.
    features: list[dict[str, float]]
    answers: list[list[int]]  # For each tool that it asks for, the columns that would do.
    stands_for: Floats  # How many tools each column represents.
    services: Sequence[str]  # Of each column.


class Chain(NamedTuple):
    """One case's chances before prerequisites are added, and the candidates for those."""

    importance: float
    needs: list[Need]
    answers: list[tuple[float, list[int]]]  # For each tool that it needs: its chance, and its rows.


class Votes:
    """Fits the weights of `ranker.vote`."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        passages = [(at, features) for at, each in enumerate(samples) for features in each.features]
        self.signals = list(dict.fromkeys(name for each in samples for name in each.signals))
        self.features = list(dict.fromkeys(name for _, features in passages for name in features))
        self._sample = np.array([at for at, _ in passages])
        self._features = np.array([[t.get(name, 0) for name in self.features] for _, t in passages])
        self._sizes = np.array([len(samples[at].services) for at, _ in passages])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._services = np.concatenate([samples[at].services for at, _ in passages])
        self._offsets = np.log(np.concatenate([samples[at].stands_for for at, _ in passages]))
        self._values = np.concatenate([self._centred(each) for each in samples])
        squares = np.einsum("ij,ij->j", self._values, self._values)
        counts = np.count_nonzero(abs(self._values) > 1e-5, axis=0).clip(min=1)
        self._scales = np.sqrt(squares / counts, dtype=np.float32) + 1e-6
        self._values /= self._scales
        answers = [(at, columns) for at, s in enumerate(samples) for columns in s.answers]
        self._owners = [samples[at] for at, _ in answers]
        firsts = self._sample.searchsorted(np.arange(len(samples) + 1))
        self._answer, self._passage, self._cell = np.array(
            [
                (answer, passage, self._starts[passage] + column)
                for answer, (at, columns) in enumerate(answers)
                for passage in range(firsts[at], firsts[at + 1])
                for column in columns
            ]
        ).T

    def fit(self, *, without: Collection[str] = ()) -> dict[str, float]:
        """Fit without some origins' cases, and without their tools among the others' choices.

        Tools that are always present and never right would teach it to avoid their service.
        """
        shares = np.array([each.importance * (each.origin not in without) for each in self._owners])
        offsets = self._offsets - np.float32(50) * np.isin(self._services, list(without))
        best = _minimum(
            lambda weights: self._loss(weights, shares / shares.sum(), offsets),
            len(self.signals) + len(self.features),
            PENALTY,
        )
        best[: len(self.signals)] /= self._scales
        return dict(zip(self.signals + self.features, best.round(2).tolist(), strict=True))

    def _centred(self, sample: Sample) -> Floats:
        absent = np.zeros_like(sample.signals["purpose"])
        columns = [sample.signals.get(name, absent) for name in self.signals]
        values = np.stack(columns, axis=-1, dtype=np.float32)
        return (values - values.mean(axis=1, keepdims=True)).reshape(-1, len(columns))

    def _loss(self, weights: Floats, shares: Floats, offsets: Floats) -> tuple[float, Floats]:
        of_signals, of_features = np.split(weights.astype(np.float32), [len(self.signals)])
        scores = self._values @ of_signals + offsets
        votes = np.exp(scores - np.maximum.reduceat(scores, self._starts).repeat(self._sizes))
        votes /= np.add.reduceat(votes, self._starts).repeat(self._sizes)
        says = np.exp(self._features @ of_features)
        says /= np.bincount(self._sample, says)[self._sample]
        parts = votes[self._cell] * says[self._passage]
        chances = np.bincount(self._answer, parts) + FLOOR

        credit = parts * (shares / chances)[self._answer]
        by_passage = np.bincount(self._passage, credit, len(says))
        errors = votes * by_passage.astype(np.float32).repeat(self._sizes)
        np.subtract.at(errors, self._cell, credit)
        say_errors = says * np.bincount(self._sample, by_passage)[self._sample] - by_passage
        gradient = np.concatenate([errors @ self._values, say_errors @ self._features])
        return -shares @ np.log(chances), gradient


def fit_needs(chains: Sequence[Chain]) -> dict[str, float]:
    """Fit the weights of `with_prerequisites`, by the right tools' share of all the chance."""
    needs = [(at, need) for at, each in enumerate(chains) for need in each.needs]
    links = [(at, step, row) for step, (at, need) in enumerate(needs) for row in need.candidates]
    case, steps, rows = np.array(links).T
    leader_chances = np.array([need.leader_chance for _, need in needs])[steps]
    described = [features for _, need in needs for features in need.candidates.values()]
    names = list(dict.fromkeys(name for features in described for name in features))
    features = np.array([[each.get(name, 0) for name in names] for each in described], dtype=float)
    answers = [(at, *answer) for at, each in enumerate(chains) for answer in each.answers]
    owner, own = np.array([at for at, _, _ in answers]), np.array([own for _, own, _ in answers])
    firsts = case.searchsorted(np.arange(len(chains) + 1))
    answer, link = np.array(
        [
            (answer, link)
            for answer, (at, _, right) in enumerate(answers)
            for link in range(firsts[at], firsts[at + 1])
            if rows[link] in right
        ]
    ).T
    importance = np.array([each.importance for each in chains])[owner]
    importance /= importance.sum()

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = np.exp(features @ weights)
        shares = odds / (1 + np.bincount(steps, odds)[steps])
        passed = leader_chances * shares
        chances = own + np.bincount(answer, passed[link], len(own)) + FLOOR
        totals = 1 + np.bincount(case, passed, len(chains))
        slopes = (np.bincount(owner, importance) / totals)[case]
        np.subtract.at(slopes, link, (importance / chances)[answer])
        errors = slopes * passed - shares * np.bincount(steps, slopes * passed)[steps]
        return -importance @ np.log(chances / totals[owner]), errors @ features

    best = _minimum(loss, len(names), NEED_PENALTY)
    return dict(zip(names, best.round(2).tolist(), strict=True))


def _minimum(loss: Callable[[Floats], tuple[float, Floats]], size: int, penalty: float) -> Floats:
    def penalised(weights: Floats) -> tuple[float, Floats]:
        value, gradient = loss(weights)
        return value + penalty * weights @ weights / 2, gradient + penalty * weights

    return minimize(penalised, np.zeros(size), jac=True, method="L-BFGS-B", tol=2e-6).x
