"""CPU time to rank on one core, and the index's size and rebuild time, by number of tools.

Usage: python -m benchmarks.selection_speed DATA_FOLDER
"""

import random
import sys
import time
import tracemalloc
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.selection_data import MODEL, SETS, Remembering, entry_of, load_set, print_table
from selection.embedding import Embedder
from selection.evaluation.cases import Case
from selection.evaluation.metrics import rankings
from selection.ranking.cut import cut
from selection.ranking.index import Index
from selection.ranking.ranker import Ranker, Utterance

import numpy as np  # isort: skip  # After selection_data has limited its threads.

SIZES = (200, 1000, 5000, 10_000)


def milliseconds(index: Index, cases: list[Case]) -> Iterator[float]:
    """Each case's last message, after its earlier ones. Nothing carries over between cases."""
    embedder = Embedder(MODEL)
    for case in cases:
        for ranking, started in timed(rankings(Ranker(embedder), index, case.dialogue)):
            cut(ranking)
            taken = time.thread_time() - started
        yield 1000 * taken


def timed(steps: Iterator) -> Iterator:
    started = time.thread_time()
    for step in steps:
        yield step, started
        started = time.thread_time()


def main(folder: Path) -> None:
    sets = [load_set(folder / name) for name in SETS]
    pool = list({tool["name"]: tool for tools, _ in sets for tool in tools}.values())
    random.Random(0).shuffle(pool)
    cases = [case for _, cases in sets for case in cases[::3]]
    short = [Case([Utterance("user", "What's the time in Tokyo?")], [])] * 50
    embedder, rows = Remembering(), []
    for size in SIZES:
        tools = list(islice(cycle(pool), size))
        for tool in tools:
            entry_of(embedder, tool)  # So that the embedder's own memory is not counted.
        tracemalloc.start()
        entries = [entry_of(embedder, tool) for tool in tools]
        index = Index(entries)
        megabytes = tracemalloc.get_traced_memory()[0] / 1e6
        tracemalloc.stop()
        started = time.thread_time()
        index = Index(entries)
        rebuild = 1000 * (time.thread_time() - started)
        percentiles = np.percentile(list(milliseconds(index, cases)), [50, 95]).tolist()
        quick = float(np.median(list(milliseconds(index, short))))
        rows.append([f"{size:,}", quick, *percentiles, megabytes, rebuild])
    heading = ["Tools", "Short message, ms", "p50, ms", "p95, ms", "Index, MB", "Rebuild, ms"]
    print_table(heading, rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
