from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from selection.directory import Directory
from selection.embedding import Embedder, ModelUnavailable
from selection.evaluation import metrics
from selection.evaluation.cases import Case, of_known_tools, read_cases
from selection.finding import FIND_TOOLS
from selection.json_lines import BadFile
from selection.ranking.cut import SIZE
from selection.ranking.ranker import Ranker
from selection.refresh import embed_pending
from selection.snapshot import Snapshot, load
from tools.code.spec import RUN_CODE, code_tools
from tools.models import Tool
from tools.schemas.spec import estimate_tokens

MIN_TOOLS_PER_PLACE = 5  # With fewer tools than this many times the cut, chance alone does well.


class Command(BaseCommand):
    help = "Score selection on labelled requests, over every enabled tool."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("cases", type=Path, help='JSON lines with "messages" and "expected"')
        parser.add_argument("-k", type=int, default=SIZE, help="tools sent (%(default)s)")
        parser.add_argument("--misses", type=int, default=10, help="misses listed (%(default)s)")

    def handle(self, *args: Any, cases: Path, k: int, misses: int, **options: Any) -> None:
        if k < 1 or misses < 0:
            raise CommandError("-k must be 1 or more, and --misses 0 or more.")
        try:
            labelled = read_cases(cases)
            embed_pending()
            snapshot = load(last=Snapshot.empty())
            labelled = of_known_tools(labelled, snapshot.index.rows, warn=self.stderr.write)
            for line in report(snapshot, labelled, size=k, misses=misses):
                self.stdout.write(line)
        except (BadFile, ModelUnavailable) as error:
            raise CommandError(error) from None


def report(snapshot: Snapshot, cases: list[Case], *, size: int, misses: int) -> Iterator[str]:
    """Yield the report's lines: accuracy beside two baselines, tokens saved, and worst misses."""
    tools = {known.tool.name: known.tool for known in snapshot.known.values()}
    embedder = Embedder(settings.TOOLCRIB_EMBEDDING_MODEL)
    yield f"{len(cases)} cases, {len(tools)} tools."
    if len(tools) < MIN_TOOLS_PER_PLACE * size:
        yield (
            f"The catalogue is too small for the cut to mean much: {min(size, len(tools))} of its "
            f"{len(tools)} tools are sent whatever the ranking. Compare with the random row."
        )
    pinned = [name for name, tool in tools.items() if tool.pinned]
    descriptions = {name: tool.description for name, tool in tools.items()}
    ranker = Ranker(embedder)
    ours = list(metrics.by_selection(ranker, snapshot.index, cases, size=size, pinned=pinned))
    yield f"\n{'':14}{f'complete@{size}':>13}{f'recall@{size}':>13}{'MRR':>8}"
    for label, outcomes in {
        "selection": ours,
        "plain cosine": metrics.by_plain_cosine(embedder, descriptions, cases, size=size),
        "random": metrics.by_chance(list(tools), cases, size=size),
    }.items():
        complete, recall, mrr = metrics.score(list(outcomes))
        yield f"{label:14}{complete:13.1%}{recall:13.1%}{mrr:8.3f}"
    yield _tokens_saved(ours, tools, size)
    yield from _worst_misses(ours, misses)


def _tokens_saved(outcomes: list[metrics.CaseResult], tools: Mapping[str, Tool], size: int) -> str:
    code = RUN_CODE.tokens if code_tools() else 0
    everything = code + sum(tool.tokens for tool in tools.values())
    sent = code + fmean(sum(tools[name].tokens for name in each.sent) for each in outcomes)
    if len(tools) > size:
        sent += FIND_TOOLS.tokens + estimate_tokens(Directory(tools.values()).text())
    saved = 1 - sent / everything
    return f"\nTokens saved, estimated: {saved:.1%} ({sent:,.0f} a request, not {everything:,})."


def _worst_misses(outcomes: list[metrics.CaseResult], count: int) -> Iterator[str]:
    misses = [
        (rank, name, each.case.dialogue[-1].text) for each in outcomes for name, rank in each.missed
    ]
    if worst := sorted(misses, reverse=True)[:count]:
        yield "\nWorst misses:"
    for rank, name, message in worst:
        yield f"  rank {rank}  {name}  {message[:100]!r}"
