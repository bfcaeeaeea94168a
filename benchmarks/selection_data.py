"""Loads a labelled set, a folder with tools.json and dev.jsonl, without a database."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As the settings do, before numpy loads.

from selection.embedding import Embedder, Floats
from selection.evaluation.cases import Case, read_cases
from selection.ranking.index import Entry, Index, make_entry, tool_vector

MODEL = os.environ.get("TOOLCRIB_EMBEDDING_MODEL", "Xenova/all-MiniLM-L6-v2")
SETS = ("toole", "toole-multi", "bfcl-live", "bfcl-multiturn", "apibank", "seal", "restbench")


class Remembering(Embedder):
    """For runs that measure accuracy, and would otherwise embed each text many times."""

    def __init__(self) -> None:
        super().__init__(MODEL)
        self.embed = cache(self.embed)
        self._read = cache(super().read)

    def read(self, parts: Sequence[str], *, budget: int) -> list[Floats]:
        return self._read(tuple(parts), budget=budget)


def load_set(folder: Path) -> tuple[list[dict[str, Any]], list[Case]]:
    tools = json.loads((folder / "tools.json").read_bytes())["tools"]
    return tools, read_cases(folder / "dev.jsonl")


def entry_of(embedder: Embedder, tool: dict[str, Any], examples: Sequence[str] = ()) -> Entry:
    about = tool["name"], tool["description"], tool["inputSchema"]
    requests = [(embedder.embed(example), 1.0) for example in examples]
    vector, taught = tool_vector(embedder, *about, requests=requests)
    return make_entry(*about, vector=vector, examples="\n".join(examples), taught=taught)


def index_of(
    embedder: Embedder, tools: list[dict[str, Any]], examples: Mapping[str, list[str]] = {}
) -> Index:
    return Index([entry_of(embedder, tool, examples.get(tool["name"], ())) for tool in tools])


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
