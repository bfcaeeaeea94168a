"""Loads labelled requests and their tools, without a database.

PUBLIC holds a folder for each public set, with tools.json and dev.jsonl. Each SERVICES folder holds
a folder for each API, with cases.jsonl and perhaps profiles.jsonl, and a catalogues.json that
lists each API's documents. Those are looked for in the --catalogues folders.
"""

import json
import os
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "assistant.site.settings")
django.setup()

# ruff: noqa: E402
from django.conf import settings

from selection.embedding import Embedder, Floats
from selection.evaluation.cases import Case, read_cases
from selection.json_lines import read_lines
from selection.profiles import ProfileData
from selection.ranking.entries import ToolFacts, make_entry, tool_vectors
from selection.ranking.index import Index
from tools.models import Source, Tool
from tools.sources import listing_from_mcp, openapi
from tools.sources.http.documents import open_document

MODEL = settings.TOOLCRIB_EMBEDDING_MODEL
SETS = ("toole", "toole-multi", "bfcl-live", "bfcl-multiturn", "apibank", "seal", "restbench")


class Labelled(NamedTuple):
    name: str
    tools: list[ToolFacts]
    cases: list[Case]
    profiled: list[ToolFacts] | None = None  # The same tools, with their profiles or examples.


class Remembering(Embedder):
    """For runs that measure accuracy, and would otherwise embed each text many times."""

    def __init__(self) -> None:
        super().__init__(MODEL)
        self.known: dict[tuple[int, ...], Floats] = {}

    def _run(self, ids: Sequence[int]) -> Floats:
        if (key := tuple(ids)) not in self.known:
            self.known[key] = super()._run(ids)
        return self.known[key]


def parser(about: str) -> ArgumentParser:
    made = ArgumentParser(
        description=about, epilog=__doc__, formatter_class=RawDescriptionHelpFormatter
    )
    made.add_argument("public", type=Path, metavar="PUBLIC")
    made.add_argument("services", type=Path, metavar="SERVICES", nargs="+")
    made.add_argument("--catalogues", type=Path, nargs="+", required=True)
    return made


def load_set(folder: Path) -> Labelled:
    tools, examples = list(_tools_in(folder / "tools.json")), defaultdict(list)
    if (folder / "examples.jsonl").exists():
        for case in read_cases(folder / "examples.jsonl"):
            examples[case.expected[0]].append(case.dialogue[-1].text)
    taught = [tool._replace(requests=examples[tool.name]) for tool in tools] if examples else None
    return Labelled(folder.name, tools, read_cases(folder / "dev.jsonl"), taught)


def load_services(folder: Path, catalogues: Sequence[Path]) -> Iterator[Labelled]:
    for name, files in json.loads((folder / "catalogues.json").read_bytes()).items():
        paths = [place / file for file in files for place in catalogues if (place / file).exists()]
        if len(paths) != len(files):
            raise SystemExit(f"{name} needs {', '.join(files)} in a --catalogues folder.")
        tools = [tool for number, path in enumerate(paths) for tool in _tools_in(path, number)]
        profiles = folder / name / "profiles.jsonl"
        profiled = _with_profiles(tools, profiles) if profiles.exists() else None
        yield Labelled(name, tools, read_cases(folder / name / "cases.jsonl"), profiled)


def joined(services: Sequence[Labelled]) -> list[Labelled]:
    """Each service's cases, asked of all the services' tools. A name in use gets a prefix."""
    tools, profiled, cases = [], [], []
    for number, data in enumerate(services):
        taken = {tool.name for tool in tools}
        names = {t.name: f"{data.name}_{t.name}" for t in data.tools if t.name in taken}

        def renamed(old: Iterable[str], names: dict[str, str] = names) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in old)

        for every, own in ((tools, data.tools), (profiled, data.profiled or data.tools)):
            every += [
                tool._replace(
                    name=names.get(tool.name, tool.name),
                    needs=renamed(tool.needs),
                    source=100 * number + tool.source,
                    source_name=data.name,
                )
                for tool in own
            ]
        cases.append([_with_names(case, renamed) for case in data.cases])
    return [Labelled(d.name, tools, c, profiled) for d, c in zip(services, cases, strict=True)]


def _with_names(case: Case, renamed: Callable[[Iterable[str]], tuple[str, ...]]) -> Case:
    choices = list(map(renamed, case.choices))
    return case._replace(
        dialogue=[said._replace(tools=renamed(said.tools)) for said in case.dialogue],
        expected=[name for name, *_ in choices],
        also={name: others for name, *others in choices},
    )


def index_of(embedder: Embedder, tools: Sequence[ToolFacts]) -> Index:
    return Index([make_entry(tool, tool_vectors(embedder.embed, tool)) for tool in tools])


def print_table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def _tools_in(path: Path, source: int = 0) -> Iterator[ToolFacts]:
    document = open_document(path)
    if openapi.is_openapi(document.data):
        listing = openapi.read(document, Source(), set()).listing
    else:
        listing = listing_from_mcp(document.data["tools"])
    for tool in listing.tools:
        about = ToolFacts(tool.name, tool.description, tool.input_schema, tool.binding, source)
        row = Tool(name=tool.name, description=tool.description, input_schema=tool.input_schema)
        yield about._replace(tokens=row.tokens)


def _with_profiles(tools: list[ToolFacts], path: Path) -> list[ToolFacts]:
    fields = {"use", "requests", "needs"}
    said = {each.tool: each.model_dump(include=fields) for _, each in read_lines(path, ProfileData)}
    return [tool._replace(**said.get(tool.name, {})) for tool in tools]
