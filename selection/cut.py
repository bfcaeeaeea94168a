"""Which of the ranked tools are sent."""

from collections.abc import Sequence
from itertools import islice

from selection.ranking import Ranking

SIZE = 10
KEEP_LOSS = 0.1


def cut(
    ranking: Ranking, *, pinned: Sequence[str] = (), previous: Sequence[str] = (), size: int = SIZE
) -> list[str]:
    """The pinned tools and then the best, unless the previous offer is nearly as good.

    Tools come first in a provider's cached prefix, so any change bills the whole history again.
    """
    pins = [ranked.name for ranked in ranking.among(pinned)][:size]
    fresh = pins + list(islice((name for name in ranking if name not in pins), size - len(pins)))
    kept = ranking.among(previous)
    if len(previous) != len(fresh) or len(kept) != len(fresh) or not set(pins) <= set(previous):
        return fresh
    best = ranking.among(fresh)
    loss = 1 - sum(each.score for each in kept) / (sum(each.score for each in best) or 1)
    return list(previous) if best and best[0].name in previous and loss <= KEEP_LOSS else fresh
