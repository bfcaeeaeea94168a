"""Fits the ranker's weights, and scores each service with weights fitted on the others.

Likewise, each half of the public sets' cases is scored with weights fitted on the other half.
"""

import json
import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.selection_data import (
    SETS,
    Labelled,
    Remembering,
    index_of,
    joined,
    load_services,
    load_set,
    parser,
    print_table,
)

import numpy as np  # isort: skip  # After the settings have limited its threads.

from benchmarks.selection_model import Chain, Sample, Votes, fit_needs
from selection.evaluation.cases import Case
from selection.evaluation.metrics import CaseResult, by_selection
from selection.ranking import ranker, text
from selection.ranking.chains import needs_of
from selection.ranking.index import Index
from selection.ranking.reading import DialogueReader, Utterance
from selection.ranking.signals import Lessons, rows_of, signals, text_match

SHORTLIST, OTHERS = 70, 30  # A case is fitted against its best matches and a sample of the rest.
MINOR = 0.3  # What a less usual site counts for, beside a usual one's 1.
PUBLIC = 4  # And a public set, whose cases are many.
CHAIN = 2  # And, for prerequisites, a request of several steps, which fails if any is missed.
UNLABELLED = 0.1  # And, for prerequisites, a public set whose labels leave out lookups.
# Not fitted, since no labelled request has a user's history, and hardly any names its service.
ASSUMED = {"source is named": 2.0, "person uses source": 1.0}
embedder = Remembering()
reader = DialogueReader(embedder)


class Site(NamedTuple):
    """Some cases, and the tools that they are asked of."""

    label: str  # Of the table that reports it, if one does.
    data: Labelled
    index: Index
    importance: float
    lessons: Lessons | None = None

    def origin(self, number: int) -> str:
        """The part of the data that a case is held out with."""
        return f"half {number % 2}" if self.data.name in SETS[:-1] else self.data.name


def alone(data: Labelled, label: str, importance: float) -> Iterator[Site]:
    """One catalogue: with no profiles, with all or half of them, and as one person's past."""
    plain = index_of(embedder, data.tools)
    yield Site(f"{label}, no profiles", data, plain, importance)
    if not data.profiled:
        return
    dice, profiled = random.Random(0), index_of(embedder, data.profiled)
    yield Site(
        f"{label}, profiles", data, profiled, importance * (MINOR if data.name in SETS else 1)
    )
    half = [dice.choice(pair) for pair in zip(plain.entries, profiled.entries, strict=True)]
    yield Site("", data, Index(half), MINOR)
    past = [tool for tool in data.profiled if tool.requests and dice.random() < 0.3]
    vectors = np.array([embedder.embed(tool.requests[0]) for tool in past])
    yield Site("", data, plain, MINOR, Lessons([tool.name for tool in past], vectors))
    # What a model might give `find_tools`: the first words of a common tool's description.
    common = [tool for tool in data.profiled if (tool.use or 0) > 1]
    asked = {" ".join(text.words(text.first_sentence(t.description))[:4]): t.name for t in common}
    cases = [Case([Utterance("user", query)], [name]) for query, name in asked.items() if query]
    for index in (plain, profiled) if cases else ():
        yield Site("", data._replace(cases=cases), index, MINOR)
    # Profiles' requests give few identifiers, and say which lookups they need.
    cases = [Case([Utterance("user", t.requests[-1])], [*t.needs, t.name]) for t in common]
    if cases := [case for case in cases if set(case.expected) <= plain.rows.keys()]:
        functions = index_of(embedder, [tool._replace(binding={}) for tool in data.tools])
        yield Site("lookups", data._replace(cases=cases), plain, MINOR)
        yield Site("lookups, without paths", data._replace(cases=cases), functions, MINOR)


def together(services: Sequence[Labelled]) -> Iterator[Site]:
    """The services that have profiles on one site, and all of them on one, with and without."""
    some, every = joined([data for data in services if data.profiled]), joined(services)
    for label, group, tools, importance in [
        ("together, profiles", some, some[0].profiled, 1.5),
        ("together, no profiles", every, every[0].tools, MINOR),
        ("together, some profiles", every, every[0].profiled, MINOR),
    ]:
        index = index_of(embedder, tools)
        yield from (Site(label, data, index, importance) for data in group)


def samples_of(site: Site) -> Iterator[Sample]:
    index, cases, dice = site.index, site.data.cases, np.random.default_rng(0)
    allowed = np.ones(len(index.names), dtype=bool)
    for number, case in enumerate(cases):
        reading = reader.read(case.dialogue)
        found = signals(index, reading, site.lessons)
        match = text_match(found) + found.get("all requests", 0) + found.get("like one called", 0)
        match = (match - match.max(axis=1, keepdims=True)).max(axis=0) + index.use / 10
        answers = asked_for(index, case)
        match[[row for rows in answers for row in rows]] = 1
        best, rest = np.split(np.argsort(-match), [SHORTLIST])
        others = dice.permutation(rest)[:OTHERS]
        kept, shape = [*best, *others], (len(reading.passages), len(allowed))
        yield Sample(
            site.origin(number),
            site.importance / len(cases) / len(answers) ** 0.5,
            {n: np.broadcast_to(v, shape)[:, kept] for n, v in found.items() if n not in ASSUMED},
            ranker.passage_features(reading, found, allowed),
            [[kept.index(row) for row in rows] for rows in answers],
            np.float32([1] * len(best) + [len(rest) / len(others) for _ in others]),
            [index.entries[row].source_name for row in kept],
        )


def asked_for(index: Index, case: Case) -> list[list[int]]:
    """The rows of a case's tools, less those that may only be there as another's prerequisite."""
    answers = [rows_of(index, names) for names in case.choices]
    steps = [step for rows in answers for step in index.prerequisites.of(rows[0])]
    before = {row for step in steps for row in step.candidates}
    return [rows for rows in answers if before.isdisjoint(rows)] or answers


def chains_of(
    site: Site, weights: Mapping[str, float], without: Collection[str] = ()
) -> Iterator[Chain]:
    index, cases = site.index, site.data.cases
    allowed = np.array([entry.source_name not in without for entry in index.entries])
    for number, case in enumerate(cases):
        if site.origin(number) not in without:
            reading = reader.read(case.dialogue)
            chances = ranker.vote(reading, signals(index, reading), allowed, weights)
            needs = list(needs_of(index, reading, chances))
            needed = (rows_of(index, names) for names in case.choices)
            answers = [(chances[rows].sum(), rows) for rows in needed]
            importance = site.importance * (CHAIN if len(answers) > 1 else 1) / len(cases)
            importance *= UNLABELLED if site.data.name in SETS[:-1] else 1
            yield Chain(importance, needs, answers)


def fit(sites: Sequence[Site], votes: Votes, without: Collection[str] = ()) -> dict[str, float]:
    weights = votes.fit(without=without) | ASSUMED
    reported = [site for site in sites if site.label]
    chains = [chain for site in reported for chain in chains_of(site, weights, without)]
    return weights | fit_needs(chains)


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


def held_out(sites: Sequence[Site], votes: Votes) -> dict[str, dict[str, list[CaseResult]]]:
    """Score every case with weights that were fitted without its service, or its half."""
    results = defaultdict(lambda: defaultdict(list))
    for origin in dict.fromkeys(site.origin(number) for site in sites for number in (0, 1)):
        ranking = ranker.Ranker(embedder, fit(sites, votes, without=[origin]))
        for site in sites:
            cases = [case for at, case in enumerate(site.data.cases) if site.origin(at) == origin]
            if site.label and cases:
                results[site.label][site.data.name] += by_selection(ranking, site.index, cases)
    return results


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--write", action="store_true", help="replace the ranker's weights")
    given = arguments.parse_args()
    *public, restbench = (load_set(given.public / name) for name in SETS)
    folders = {path.name: list(load_services(path, given.catalogues)) for path in given.services}
    sites = [site for data in public for site in alone(data, "public", PUBLIC)]
    sites += alone(restbench, "chains", 2)
    for folder, group in folders.items():
        sites += [site for data in group for site in alone(data, folder, 1)]
    sites += together([data for group in folders.values() for data in group])
    votes = Votes([sample for site in sites for sample in samples_of(site)])
    fitted = json.dumps(fit(sites, votes), indent=2) + "\n"
    if given.write:
        ranker.WEIGHTS_FILE.write_text(fitted)
    print(fitted, flush=True)
    print_outcomes(held_out(sites, votes))


if __name__ == "__main__":
    main()
