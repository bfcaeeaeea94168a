"""Chooses which of the ranked tools to send to the model."""

from collections.abc import Container, Sequence
from heapq import nlargest
from itertools import islice

from selection.ranking.ranker import Ranked, Ranking, Utterance

SIZE = 10
RECENT_CALLS = 3  # How many of the tools last called are kept.
LIKELY = 0.03  # A tool with this chance of being needed is worth losing the cache for.
UNLIKELY = 0.01  # Below this chance, a tool's size counts against it.
CHANCE_PER_TOKEN = 0.005 / 1000
RUNNERS_UP = 30  # How far below the cut a smaller tool is looked for.


def pinned_and_called(
    pinned: Sequence[str], dialogue: Sequence[Utterance], *, available: Container[str]
) -> list[str]:
    """List the tools to send whatever their rank: the pinned, and up to three called most recently.

    A follow-up such as "same for Globex" says nothing of the tool that it needs.
    """
    called = dict.fromkeys(name for said in reversed(dialogue) for name in said.tools)
    latest = [name for name in called if name in available]
    return [*pinned, *latest[: min(RECENT_CALLS, max(SIZE - len(pinned), 0) // 2)]]


def cut(
    ranking: Ranking, *, pinned: Sequence[str] = (), previous: Sequence[str] = (), size: int = SIZE
) -> list[str]:
    """Choose `size` tools: the pinned ones, then the best ranked.

    Return `previous` instead if it includes every likely tool. Where tools come first in a
    provider's cached prompt, any change to them bills the whole history again.
    """
    pins = [ranked.name for ranked in ranking.among(pinned)][:size]
    chosen = _best_value(ranking, size - len(pins), without=pins)
    fresh = pins + [each.name for each in chosen]
    needed = {*pins, *(each.name for each in chosen if _is_likely(each))}
    still_valid = len(previous) == len(ranking.among(previous)) == len(fresh)
    return list(previous) if still_valid and needed <= set(previous) else fresh


def worth_adding(ranking: Ranking, names: Sequence[str], *, kept: Container[str]) -> list[str]:
    """Filter out the tools with under a 1% chance of being needed, unless kept or ranked first.

    A tool added to a conversation is paid for in every later request, and the model can still load
    an unlikely one.
    """
    unlikely = {
        each.name for each in ranking.among(names) if each.score < UNLIKELY and each.rank > 1
    }
    return [name for name in names if name in kept or name not in unlikely]


def _best_value(ranking: Ranking, count: int, *, without: Container[str]) -> list[Ranked]:
    """Take the `count` best-ranked tools, preferring small schemas among the unlikely tools."""

    def worth(tool: Ranked) -> float:
        if tool.score >= UNLIKELY or _is_likely(tool):
            return tool.score
        return tool.score - ranking.tokens(tool.name) * CHANCE_PER_TOKEN

    others = (name for name in ranking if name not in without)
    candidates = ranking.among(islice(others, count + RUNNERS_UP))
    return sorted(nlargest(count, candidates, key=worth), key=lambda tool: tool.rank)


def _is_likely(tool: Ranked) -> bool:
    return tool.score >= LIKELY or (tool.rank == 1 and tool.score > 0)  # Keywords may match none.
