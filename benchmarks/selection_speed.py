"""CPU time on one core to rank and to take in an edit, and the index's size."""

import time
import tracemalloc
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from statistics import quantiles

from benchmarks.selection_data import (
    MODEL,
    SETS,
    Remembering,
    joined,
    load_services,
    load_set,
    parser,
    print_table,
)

import numpy as np  # isort: skip  # After the settings have limited its threads.

from selection.embedding import Embedder
from selection.evaluation.cases import Case
from selection.evaluation.metrics import turns
from selection.ranking.cut import cut
from selection.ranking.entries import make_entry, tool_vectors
from selection.ranking.index import Index
from selection.ranking.ranker import Ranker

SIZES = (200, 1000, 5000, 10_000)


def milliseconds(ranker: Ranker, index: Index, cases: Sequence[Case]) -> Iterator[float]:
    """Each case's last message, after its earlier ones."""
    allowed = np.ones(len(index.names), dtype=bool)
    for case in cases:
        for so_far in turns(case.dialogue):
            started = time.thread_time()
            cut(ranker.rank(index, allowed, so_far))
        yield 1000 * (time.thread_time() - started)


def main() -> None:
    given, remembering, ranker = (
        parser(__doc__).parse_args(),
        Remembering(),
        Ranker(Embedder(MODEL)),
    )
    services = [s for folder in given.services for s in load_services(folder, given.catalogues)]
    profiled = joined([service for service in services if service.profiled])[0].profiled
    pool = [(tool, tool_vectors(remembering.embed, tool)) for tool in profiled]
    workplace = [case for service in services for case in service.cases]
    public = [case for name in SETS for case in load_set(given.public / name).cases[::8]]
    rows = []
    for size in SIZES:
        tools = list(islice(cycle(pool), size))
        tracemalloc.start()
        entries = [make_entry(tool, vectors.copy()) for tool, vectors in tools]
        index = Index(entries)
        megabytes = tracemalloc.get_traced_memory()[0] / 1e6
        tracemalloc.stop()
        started = time.thread_time()
        index = Index(entries)
        rows.append([f"{size:,}", megabytes, 1000 * (time.thread_time() - started)])
        for cases in (workplace, public):
            twentieths = quantiles(milliseconds(ranker, index, cases), n=20)
            rows[-1] += [twentieths[9], twentieths[18]]
    times = [f"{label} {p}, ms" for label in ("Workplace", "Public") for p in ("p50", "p95")]
    print_table(["Tools", "Index, MB", "After an edit, ms", *times], rows)


if __name__ == "__main__":
    main()
