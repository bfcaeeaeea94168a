"""Fits the ranker's weights, and scores each service with weights fitted on the others.

Likewise, each half of the public sets' cases is scored with weights fitted on the other half.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.selection_data import (
    SETS,
    Labelled,
    Remembering,
    index_of,
    load_services,
    load_set,
    parser,
    print_table,
)

import numpy as np  # isort: skip  # After the settings have limited its threads.
from scipy.optimize import minimize  # isort: skip

from selection.embedding import Floats
from selection.evaluation.cases import Case
from selection.evaluation.metrics import CaseResult, by_selection
from selection.ranking import ranker, text
from selection.ranking.entries import Described
from selection.ranking.reading import DialogueReader, Utterance
from selection.ranking.signals import Lessons, rows_of, signals, text_match

SHORTLIST = 150  # The tools that match a case worst add nothing to the fit but time.
PENALTY = 3e-4  # On the squares of the weights, with every signal scaled alike.
FLOOR = 1e-5  # Added to each chance, so that a hopeless case doesn't steer the fit.
MIXED = 0.3  # What a partly profiled catalogue counts for, beside a whole one's 1.
PUBLIC = 1.5  # And a public set, whose cases are many.
embedder = Remembering()


class Sample(NamedTuple):
    """One case, as the ranker sees it."""

    origin: str  # Its service, or its half of the public sets. Each is left out in turn.
    importance: float
    signals: dict[str, Floats]  # Each with a row for every passage and a column for every tool.
    traits: list[dict[str, float]]
    answers: list[list[int]]  # For each tool that it needs, the columns that would do.


def samples_of(
    data: Labelled, tools: Sequence[Described], importance: float, lessons: Lessons | None = None
) -> Iterator[Sample]:
    index, reader = index_of(embedder, tools), DialogueReader(embedder)
    allowed = np.ones(len(tools), dtype=bool)
    for number, case in enumerate(data.cases):
        reading = reader.read(case.dialogue)
        found = signals(index, reading, lessons)
        match = text_match(found) + found.get("mean request", 0) + found.get("like those called", 0)
        match = (match - match.max(axis=1, keepdims=True)).max(axis=0)
        answers = [rows_of(index, names) for names in case.choices]
        match[[row for rows in answers for row in rows]] = 1
        kept = np.sort(np.argsort(-match)[:SHORTLIST])
        shape = len(reading.passages), len(tools)
        yield Sample(
            f"half {number % 2}" if data.name in SETS else data.name,
            importance / len(data.cases) / len(answers) ** 0.5,
            {name: np.broadcast_to(values, shape)[:, kept] for name, values in found.items()},
            ranker.traits_of(reading, found, allowed),
            [kept.searchsorted(rows).tolist() for rows in answers],
        )


def variants(data: Labelled, importance: float) -> Iterator[Sample]:
    """Its cases with no profiles, with all or half of them, and with some as one person's past."""
    yield from samples_of(data, data.tools, importance)
    if data.profiled:
        dice = random.Random(0)
        yield from samples_of(data, data.profiled, MIXED if data.name in SETS else importance)
        half = [dice.choice(pair) for pair in zip(data.tools, data.profiled, strict=True)]
        yield from samples_of(data, half, MIXED)
        past = [tool for tool in data.profiled if tool.requests and dice.random() < 0.3]
        vectors = np.array([embedder.embed(tool.requests[0]) for tool in past])
        yield from samples_of(data, data.tools, MIXED, Lessons([t.name for t in past], vectors))


def queries(data: Labelled) -> Iterator[Sample]:
    """What a model might give `find_tools`: the first words of a common tool's description."""
    common = [tool for tool in data.profiled or () if (tool.use or 0) > 1]
    asked = {" ".join(text.words(text.first_sentence(t.description))[:4]): t.name for t in common}
    cases = [Case([Utterance("user", query)], [name]) for query, name in asked.items() if query]
    for tools in (data.tools, data.profiled) if cases else ():
        yield from samples_of(data._replace(cases=cases), tools, MIXED)


class Votes:
    """The likelihood of the right tools under `ranker.vote`, and its gradient."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        passages = [(at, traits) for at, each in enumerate(samples) for traits in each.traits]
        self.signals = list(dict.fromkeys(name for each in samples for name in each.signals))
        self.traits = list(dict.fromkeys(name for _, traits in passages for name in traits))
        self._sample = np.array([at for at, _ in passages])
        self._traits = np.array([[t.get(name, 0) for name in self.traits] for _, t in passages])
        self._sizes = np.array([samples[at].signals["purpose"].shape[1] for at, _ in passages])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._values = np.concatenate([self._centred(each) for each in samples])
        squares = np.einsum("ij,ij->j", self._values, self._values)
        self._scales = np.sqrt(squares / np.count_nonzero(self._values, axis=0).clip(min=1)) + 1e-6
        self._values /= self._scales
        self._answers = [(at, columns) for at, s in enumerate(samples) for columns in s.answers]
        self._samples = samples
        firsts = self._sample.searchsorted(np.arange(len(samples) + 1))
        self._answer, self._passage, self._cell = np.array(
            [
                (answer, passage, self._starts[passage] + column)
                for answer, (at, columns) in enumerate(self._answers)
                for passage in range(firsts[at], firsts[at + 1])
                for column in columns
            ]
        ).T

    def fit(self, *, without: str = "") -> dict[str, float]:
        owners = [self._samples[at] for at, _ in self._answers]
        shares = np.array([each.importance * (each.origin != without) for each in owners])
        start = np.zeros(len(self.signals) + len(self.traits))
        options = {"ftol": 1e-7}
        best = minimize(
            self._loss, start, shares / shares.sum(), "L-BFGS-B", True, options=options
        ).x
        best[: len(self.signals)] /= self._scales
        return dict(zip(self.signals + self.traits, best.round(2).tolist(), strict=True))

    def _centred(self, sample: Sample) -> Floats:
        absent = np.zeros_like(sample.signals["purpose"])
        columns = [sample.signals.get(name, absent) for name in self.signals]
        values = np.stack(columns, axis=-1, dtype=np.float32)
        return (values - values.mean(axis=1, keepdims=True)).reshape(-1, len(columns))

    def _loss(self, weights: Floats, shares: Floats) -> tuple[float, Floats]:
        of_signals, of_traits = np.split(weights.astype(np.float32), [len(self.signals)])
        scores = self._values @ of_signals
        votes = np.exp(scores - np.maximum.reduceat(scores, self._starts).repeat(self._sizes))
        votes /= np.add.reduceat(votes, self._starts).repeat(self._sizes)
        says = np.exp(self._traits @ of_traits)
        says /= np.bincount(self._sample, says)[self._sample]
        parts = votes[self._cell] * says[self._passage]
        chances = np.bincount(self._answer, parts) + FLOOR

        credit = parts * (shares / chances)[self._answer]
        by_passage = np.bincount(self._passage, credit, len(says))
        errors = votes * by_passage.astype(np.float32).repeat(self._sizes)
        np.subtract.at(errors, self._cell, credit)
        say_errors = says * np.bincount(self._sample, by_passage)[self._sample] - by_passage
        gradient = np.concatenate([errors @ self._values, say_errors @ self._traits])
        loss = -shares @ np.log(chances) + PENALTY * weights @ weights / 2
        return loss, gradient + PENALTY * weights


def fit_needs(sets: Sequence[Labelled], weights: dict[str, float]) -> dict[str, float]:
    """How much chance a tool passes to what it needs, by the same likelihood."""
    rows, reader = [], DialogueReader(embedder)
    for data in sets:
        for tools in filter(None, [data.tools, data.profiled]):
            index = index_of(embedder, tools)
            for case in data.cases:
                reading = reader.read(case.dialogue)
                allowed = np.ones(len(tools), dtype=bool)
                chances = ranker.vote(reading, signals(index, reading), allowed, weights)
                passed = ranker.passed_to_needs(index, reading, chances)
                for answer in (rows_of(index, names) for names in case.choices):
                    sums = {name: (each[answer].sum(), each.sum()) for name, each in passed.items()}
                    rows.append((chances[answer].sum(), sums))
    names = sorted({name for _, passed in rows for name in passed})
    own = np.array([chance for chance, _ in rows])
    gained, spent = np.array([[passed.get(n, (0, 0)) for n in names] for _, passed in rows]).T

    def loss(shares: Floats) -> float:
        return -np.log((own + shares @ gained) / (1 + shares @ spent) + FLOOR).mean()

    best = minimize(loss, np.full(len(names), 0.2), bounds=[(0, 1)] * len(names)).x
    return dict(zip(names, best.round(2).tolist(), strict=True))


def outcomes_of(
    data: Labelled, tools: list[Described], weights: dict[str, float]
) -> list[CaseResult]:
    index = index_of(embedder, tools)
    return list(by_selection(ranker.Ranker(embedder, weights), index, data.cases))


def print_outcomes(results: dict[str, dict[str, list[CaseResult]]]) -> None:
    for label, by_set in results.items():
        by_kind = defaultdict(list)
        for outcome in (each for outcomes in by_set.values() for each in outcomes):
            by_kind[outcome.case.kind or "all cases"].append(outcome)
        sets, kinds = (
            [100 * fmean(not each.missed for each in group) for group in groups.values()]
            for groups in (by_set, by_kind)
        )
        print_table(["", *by_set, "mean", *by_kind], [[label, *sets, fmean(sets), *kinds]])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--write", action="store_true", help="replace the ranker's weights")
    given = arguments.parse_args()
    *public, restbench = (load_set(given.public / name) for name in SETS)
    folders = {path: list(load_services(path, given.catalogues)) for path in given.services}
    services = [service for group in folders.values() for service in group]
    samples = [sample for data in public for sample in variants(data, PUBLIC)]
    samples += [sample for data in services for sample in (*variants(data, 1), *queries(data))]
    votes = Votes(samples)

    def fit(without: str = "") -> dict[str, float]:
        weights = votes.fit(without=without)
        apis = [data for data in [*services, restbench] if data.name != without]
        return weights | fit_needs(apis, weights)

    results = defaultdict(dict)
    for folder, group in folders.items():
        for data in group:
            weights = fit(without=data.name)
            for label, tools in {"no profiles": data.tools, "profiles": data.profiled}.items():
                if tools:
                    results[f"{folder.name}, {label}"][data.name] = outcomes_of(
                        data, tools, weights
                    )
    for half in (0, 1):
        weights = fit(without=f"half {half}")
        for data in public:
            held_out = data._replace(cases=data.cases[half::2])
            outcomes = results["public, no profiles"].setdefault(data.name, [])
            outcomes += outcomes_of(held_out, data.tools, weights)
    print_outcomes(results)
    fitted = json.dumps(fit(), indent=2) + "\n"
    if given.write:
        ranker.WEIGHTS_FILE.write_text(fitted)
    print(fitted)


if __name__ == "__main__":
    main()
