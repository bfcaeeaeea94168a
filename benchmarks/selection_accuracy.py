"""complete@10 on the labelled sets: beside plain cosine, without each signal, and with examples.

Usage: python -m benchmarks.selection_accuracy DATA_FOLDER
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from benchmarks.selection_data import SETS, Remembering, index_of, load_set, print_table
from selection.evaluation.cases import Case, read_cases
from selection.evaluation.metrics import Outcome, by_plain_cosine, by_selection, score
from selection.ranking.index import USER_WEIGHT, Index, make_entry, tool_vector
from selection.ranking.ranker import Ranker

WITHOUT = {
    "keywords": ("selection.ranking.ranker.KEYWORDS", 0),
    "clauses": ("selection.ranking.ranker.CLAUSE", 0),
    "token matches": ("selection.ranking.ranker.SHORTLIST", 1),
    "earlier messages": ("selection.ranking.ranker.EARLIER", 0),
    "the last reply": ("selection.ranking.ranker.REPLY", 0),
    "kin of called tools": ("selection.ranking.ranker.FAMILY", 0),
    "prerequisites": ("selection.ranking.prerequisites.STEPS", 0),
    "keeping the offer": ("selection.ranking.cut.LIKELY", 0),
}
embedder = Remembering()


def complete(outcomes: Iterable[Outcome]) -> float:
    return 100 * score(list(outcomes)).complete


def ours(index: Index, cases: list[Case]) -> float:
    return complete(by_selection(Ranker(embedder), index, cases))


def signals(folder: Path) -> None:
    rows = defaultdict(list)
    for name in SETS:
        tools, cases = load_set(folder / name)
        descriptions = {tool["name"]: tool["description"] for tool in tools}
        rows["plain cosine"].append(complete(by_plain_cosine(embedder, descriptions, cases)))
        index = index_of(embedder, tools)
        rows["**Toolcrib**"].append(ours(index, cases))
        for signal, switch in WITHOUT.items():
            with patch(*switch):
                rows[f"without {signal}"].append(ours(index, cases))
    table = [[label, *row[:6], fmean(row[:6]), row[6]] for label, row in rows.items()]
    print_table(["", *SETS[:6], "mean", SETS[6]], table)


def teaching(folder: Path) -> None:
    tools, cases = load_set(folder / "toole")
    examples = defaultdict(list)
    for case in read_cases(folder / "toole" / "examples.jsonl"):
        examples[case.expected[0]].append(case.dialogue[-1].text)

    def learned(requests: dict[str, list[str]]) -> Index:
        """As if each request had come from a different user's successful call."""
        entries = []
        for tool in tools:
            about = tool["name"], tool["description"], tool["inputSchema"]
            lessons = [(embedder.embed(each), USER_WEIGHT) for each in requests.get(about[0], ())]
            vector, taught = tool_vector(embedder, *about, requests=lessons)
            entries.append(make_entry(*about, vector=vector, taught=taught))
        return Index(entries)

    rows = []
    halves = [{tool["name"]: examples[tool["name"]] for tool in tools[at::2]} for at in (0, 1)]
    for label, build in {
        "Five examples": lambda requests: index_of(embedder, tools, requests),
        "One call by each of five users": learned,
    }.items():
        taught, untaught = [], []
        for half in halves:
            for outcome in by_selection(Ranker(embedder), build(half), cases):
                (taught if outcome.case.expected[0] in half else untaught).append(outcome)
        rows.append([label, ours(build(examples), cases), complete(taught), complete(untaught)])
    names = list(examples)
    junk = {name: examples[names[at - 1]][:1] for at, name in enumerate(names)}
    rows.append(
        ["One user's call, with another tool's request", ours(learned(junk), cases), "", ""]
    )
    print_table(["toole", "For every tool", "For half: those tools", "For half: the others"], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    signals(Path(sys.argv[1]))
    teaching(Path(sys.argv[1]))
