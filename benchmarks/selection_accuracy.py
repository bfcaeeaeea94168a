"""complete@10 with the shipped weights, beside plain cosine."""

from collections.abc import Iterable
from statistics import fmean

from benchmarks.selection_data import (
    SETS,
    Remembering,
    index_of,
    load_services,
    load_set,
    parser,
    print_table,
)
from selection.evaluation.metrics import CaseResult, by_plain_cosine, by_selection, score
from selection.ranking.ranker import Ranker


def complete(outcomes: Iterable[CaseResult]) -> float:
    return 100 * score(list(outcomes)).complete


def main() -> None:
    given, embedder = parser(__doc__).parse_args(), Remembering()
    ranker = Ranker(embedder)
    *public, restbench = (load_set(given.public / name) for name in SETS)
    services = (list(load_services(folder, given.catalogues)) for folder in given.services)
    for group in [public, [restbench], *services]:
        rows = {"Plain cosine": [], "Toolcrib": [], "With profiles or examples": []}
        plain, ours, profiled = rows.values()
        for data in group:
            descriptions = {tool.name: tool.description for tool in data.tools}
            plain.append(complete(by_plain_cosine(embedder, descriptions, data.cases)))
            for row, tools in ((ours, data.tools), (profiled, data.profiled)):
                row.append(
                    complete(by_selection(ranker, index_of(embedder, tools), data.cases))
                    if tools
                    else ""
                )
        table = [[label, *row, "" if "" in row else fmean(row)] for label, row in rows.items()]
        print_table(["", *(data.name for data in group), "mean"], table)


if __name__ == "__main__":
    main()
