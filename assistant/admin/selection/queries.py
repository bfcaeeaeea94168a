"""What selection did on real traffic. Each read covers only the latest rows, to stay quick."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Left

from assistant.conversations.learning import request_behind_call
from assistant.models import Conversation, Turn
from selection.finding import FIND_TOOLS
from selection.models import MAX_EXAMPLE_CHARACTERS, Example
from selection.ranking.cut import SIZE
from tools.models import Call

TURNS, CALLS, MISSES = 5000, 20_000, 50
BANDS = [*((rank, rank) for rank in range(1, SIZE + 1)), (11, 15), (16, 25), (26, 50), (51, 100)]


class Offers(NamedTuple):
    turns: int
    tokens_sent: int
    tokens_unfiltered: int
    fallbacks: list[tuple[str, int]]

    @property
    def tokens_saved(self) -> int:
        return max(0, self.tokens_unfiltered - self.tokens_sent)

    @property
    def fell_back(self) -> int:
        return sum(count for _, count in self.fallbacks)


class Bar(NamedTuple):
    label: str
    calls: int
    missed: bool


class CallCounts(NamedTuple):
    ranked: int
    within: int
    bars: list[Bar]
    searches: int  # Turns in which the model used find_tools.
    rescues: int  # Those in which it then called a tool from beyond the cut.


def offers(*, since: datetime) -> Offers:
    turns = Turn.objects.filter(created__gte=since, selection__isnull=False).order_by("-created")
    stored = turns.values_list("selection", flat=True)[:TURNS]
    cards = [card for card in stored if card and card["permitted"]]
    return Offers(
        turns=len(cards),
        tokens_sent=sum(card["tokens_sent"] for card in cards),
        tokens_unfiltered=sum(card["tokens_unfiltered"] for card in cards),
        fallbacks=Counter(card["fallback"] for card in cards if card["fallback"]).most_common(),
    )


def calls(*, since: datetime) -> CallCounts:
    rows = list(_latest(since).values_list("turn", "name", "rank"))
    ranks = [rank for _, _, rank in rows if rank]
    searched = {turn for turn, name, _ in rows if name == FIND_TOOLS.name}
    reached = {turn for turn, _, rank in rows if rank and rank > SIZE}
    bars = [
        Bar(
            f"{low}–{high}" if low < high else str(low),
            sum(low <= rank <= high for rank in ranks),
            missed=low > SIZE,
        )
        for low, high in BANDS
    ]
    last = BANDS[-1][1]
    bars.append(Bar(f">{last}", sum(rank > last for rank in ranks), missed=True))
    within = sum(rank <= SIZE for rank in ranks)
    return CallCounts(len(ranks), within, bars, len(searched), len(searched & reached))


def misses(*, since: datetime) -> list[Any]:
    """The latest misses whose conversation is still there, and that are not examples yet."""
    same = Q(conversation_id=OuterRef("conversation_id")) | Q(text=OuterRef("request"))
    taken = Example.objects.filter(same, tool=OuterRef("tool"))
    missed = missed_calls().filter(pk__in=_latest(since).values("pk")).order_by("-created")
    return list(missed.exclude(Exists(taken)).defer("result", "written")[:MISSES])


def missed_calls() -> QuerySet[Any]:
    """CallCounts to tools that had ranked beyond the cut, each with its `request`."""
    return Call.objects.filter(
        Exists(Conversation.objects.filter(pk=OuterRef("conversation_id"))),
        rank__gt=SIZE,
        tool__pinned=False,
    ).annotate(request=Left(request_behind_call(), MAX_EXAMPLE_CHARACTERS))


def _latest(since: datetime) -> QuerySet[Call]:
    return Call.objects.filter(created__gte=since).order_by("-created")[:CALLS]
