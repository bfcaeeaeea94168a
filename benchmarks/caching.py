"""Billed input under the providers' cache rules: all tools, a fresh ten, and a kept ten.

Usage: python -m benchmarks.caching DATA_FOLDER
This is a simulation: no provider is called. benchmarks/README.md gives the method.
"""

import random
import sys
from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.selection_data import Remembering, index_of, load_set, print_table
from selection import directory
from selection.evaluation.cases import Case
from selection.evaluation.metrics import rankings
from selection.ranking.cut import cut
from selection.ranking.ranker import Ranker, Ranking, Utterance
from tools.schemas.spec import ToolSpec, estimate_tokens

SETS = ("bfcl-multiturn", "apibank")
POLICIES = ("all tools", "fresh ten", "ours")
SYSTEM, FIND_TOOLS, CALL, ANSWER, SMALL_RESULT = 100, 85, 50, 100, 30  # Tokens.
LONG_TURNS, LONG_CONVERSATIONS = 20, 40


class Rules(NamedTuple):
    """Prices as multiples of plain input. A prefix is cached in steps, from a least size."""

    read: float
    write: float
    least: int
    step: int


PROVIDERS = {"Anthropic": Rules(0.1, 1.25, 1024, 1), "OpenAI": Rules(0.1, 1.0, 1024, 128)}


class Exchange(NamedTuple):
    ranking: Ranking
    asked: int  # Tokens, as is the rest.
    calls: tuple[str, ...]
    results: int
    answer: int


class Bill:
    """One conversation's. Every request comes before the cache has expired."""

    def __init__(self, rules: Rules, tokens: dict[str, int]) -> None:
        self.rules, self.tokens, self.total = rules, tokens, 0.0
        self.directory = min(estimate_tokens(" ".join(tokens)), directory.MAX_TOKENS)
        self.cached = {tuple(tokens): sum(tokens.values()) + SYSTEM}  # Others keep this warm.

    def request(self, tools: list[str], history: int) -> None:
        read, write, least, step = self.rules
        finder = FIND_TOOLS + self.directory if len(tools) < len(self.tokens) else 0
        size = sum(self.tokens[name] for name in tools) + finder + SYSTEM + history
        hit = self.cached.get(tuple(tools), 0) // step * step
        self.total += hit * read + (size - hit) * (write if size >= least else 1)
        if size >= least:
            self.cached[tuple(tools)] = size


def play(policy: str, exchanges: list[Exchange], bill: Bill, rescue: bool) -> Iterator[bool]:
    """Run up the bill, and say of each turn with calls whether it was sent all their tools."""
    sent, history = list(bill.tokens), 0
    for ranking, asked, calls, results, answer in exchanges:
        if policy != "all tools":
            sent = cut(ranking, previous=sent if policy == "ours" else ())
        history += asked
        bill.request(sent, history)
        missed = [name for name in calls if name not in sent]
        if missed and rescue:  # find_tools costs a round, and the cache.
            sent, history = sent + missed, history + CALL + SMALL_RESULT
            bill.request(sent, history)
        if calls:
            history += CALL * len(calls) + results
            bill.request(sent, history)
            yield not missed
        history += answer


def conversations(cases: list[Case]) -> list[list[Utterance]]:
    """Whole conversations: a case that another continues is left out."""
    begun = {tuple(case.dialogue[:end]) for case in cases for end in range(len(case.dialogue))}
    return [
        [*case.dialogue, Utterance("assistant", "", tuple(case.expected))]
        for case in cases
        if tuple(case.dialogue) not in begun
    ]


def lengthened(short: list[list[Utterance]]) -> Iterator[list[Utterance]]:
    """Conversations end to end, so the subject changes every few turns."""
    supply = cycle(short)
    for _ in range(LONG_CONVERSATIONS):
        long: list[Utterance] = []
        while len(long) < 2 * LONG_TURNS:
            long += next(supply)
        yield long[: 2 * LONG_TURNS]


def exchanges_of(
    dialogue: list[Utterance], ranked: Iterator[Ranking], dice: random.Random | None
) -> list[Exchange]:
    """With dice, results are log-normal: median 500 tokens, mean 820, capped as a tool's are."""
    exchanges = []
    for ranking, asked, reply in zip(ranked, dialogue[::2], dialogue[1::2], strict=True):
        sizes = [
            min(int(500 * dice.lognormvariate(0, 1)), 12_500) if dice else SMALL_RESULT
            for _ in reply.tools
        ]
        answer = estimate_tokens(reply.text) or ANSWER
        exchanges.append(
            Exchange(ranking, estimate_tokens(asked.text), reply.tools, sum(sizes), answer)
        )
    return exchanges


def compare(label: str, played: list[list[Exchange]], tokens: dict[str, int]) -> Iterator[list]:
    for rescue, (provider, rules) in product((False, True), PROVIDERS.items()):
        billed, complete = [], []
        for policy in POLICIES:
            bills = [Bill(rules, tokens) for _ in played]
            pairs = zip(played, bills, strict=True)
            served = [ok for each, bill in pairs for ok in play(policy, each, bill, rescue)]
            billed.append(f"{fmean(bill.total for bill in bills):,.0f}")
            complete.append(100 * fmean(served))
        yield [label, provider, "yes" if rescue else "no", *billed, *complete[1:]]


def workloads(folder: Path) -> Iterator[tuple[str, list[list[Exchange]], dict[str, int]]]:
    embedder = Remembering()
    for name in SETS:
        _, tools, cases, _ = load_set(folder / name)
        index, ranker = index_of(embedder, tools), Ranker(embedder)
        tokens = {
            tool.name: ToolSpec(tool.name, tool.description, tool.schema).tokens for tool in tools
        }
        short = conversations(cases)
        for label, dialogues, dice in [
            (name, short, None),
            (f"{name}, {LONG_TURNS} turns", lengthened(short), random.Random(0)),
        ]:
            played = [exchanges_of(each, rankings(ranker, index, each), dice) for each in dialogues]
            yield label, played, tokens


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    rows = [row for workload in workloads(Path(sys.argv[1])) for row in compare(*workload)]
    print("Input billed for a conversation, in tokens at the plain price, and complete@10.\n")
    complete = ["complete, fresh", "complete, ours"]
    print_table(["Conversations", "Rules", "Rescues", *POLICIES, *complete], rows)
