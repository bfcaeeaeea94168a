"""Which of the ranked tools are sent."""

from collections.abc import Sequence
from itertools import islice

from selection.ranking.ranker import Ranking

SIZE = 10
LIKELY = 0.05  # A tool with this chance of being needed is worth losing the cache for.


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
