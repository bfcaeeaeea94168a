"""Which of the ranked tools are sent."""

from collections.abc import Container, Sequence
from itertools import islice

from selection.ranking.ranker import Ranking, Utterance

SIZE = 10
CALLED = 3  # How many of the tools last called are kept.
LIKELY = 0.03  # A tool with this chance of being needed is worth losing the cache for.


def pinned_and_called(
    pinned: Sequence[str], dialogue: Sequence[Utterance], *, available: Container[str]
) -> list[str]:
    """The tools to send whatever their rank: "same for Globex" says nothing of the one it needs."""
    called = dict.fromkeys(name for said in reversed(dialogue) for name in said.tools)
    latest = [name for name in called if name in available]
    return [*pinned, *latest[: min(CALLED, max(SIZE - len(pinned), 0) // 2)]]


def cut(
    ranking: Ranking, *, pinned: Sequence[str] = (), previous: Sequence[str] = (), size: int = SIZE
) -> list[str]:
    """The pinned tools and then the best, unless the previous offer holds every likely tool.

    Tools come first in a provider's cached prefix, so any change bills the whole history again.
    """
    pins = [ranked.name for ranked in ranking.among(pinned)][:size]
    fresh = pins + list(islice((name for name in ranking if name not in pins), size - len(pins)))
    matched = [each for each in ranking.among(fresh) if each.score]  # Keywords may match none.
    likely = [each.name for each in matched if each.rank == 1 or each.score >= LIKELY]
    still_valid = len(previous) == len(ranking.among(previous)) == len(fresh)
    return list(previous) if still_valid and {*pins, *likely} <= set(previous) else fresh
