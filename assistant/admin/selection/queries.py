"""Queries for the report on tool selection. Each covers only the latest rows, to stay quick."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Left

from assistant.models import SelectionFeedback, Turn
from selection.models import MAX_EXAMPLE_CHARACTERS
from selection.ranking.cut import SIZE
from tools.models import Call

TURNS, CALLS, REPORTS, MISSED_TOOLS = 5000, 20_000, 50, 10
BANDS = [*((rank, rank) for rank in range(1, SIZE + 1)), (11, 15), (16, 25), (26, 50), (51, 100)]


class Offers(NamedTuple):
    """Totals over the tools that recent turns were sent. Tokens are summed over requests."""

    turns: int
    rounds: int
    loading_rounds: int
    tokens_sent: int  # The directory's included.
    tokens_directory: int
    tokens_unfiltered: int
    fallbacks: list[tuple[str, int]]

    @property
    def tokens_saved(self) -> int:
        return self.tokens_unfiltered - self.tokens_sent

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
    most_missed: list[tuple[str, int]]  # Tools, by their calls from beyond the cut.


def offers(*, since: datetime) -> Offers:
    turns = Turn.objects.filter(created__gte=since, selection__isnull=False).order_by("-created")
    cards = [
        {"rounds": rounds} | card
        for card, rounds in turns.values_list("selection", "rounds")[:TURNS]
        if card and card["permitted"]
    ]
    return Offers(
        turns=len(cards),
        rounds=sum(card["rounds"] for card in cards),
        loading_rounds=sum(card["loading_rounds"] for card in cards),
        tokens_sent=sum(card["tokens_sent"] * card["rounds"] for card in cards),
        tokens_directory=sum(card["tokens_directory"] * card["rounds"] for card in cards),
        tokens_unfiltered=sum(
            card["tokens_unfiltered"] * (card["rounds"] - card["loading_rounds"]) for card in cards
        ),
        fallbacks=Counter(card["fallback"] for card in cards if card["fallback"]).most_common(),
    )


def calls(*, since: datetime) -> CallCounts:
    latest = Call.objects.filter(created__gte=since).order_by("-created")[:CALLS]
    ranked = [(name, rank) for name, rank in latest.values_list("name", "rank") if rank]
    ranks = [rank for _, rank in ranked]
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
    missed = Counter(name for name, rank in ranked if rank > SIZE)
    within = len(ranks) - missed.total()
    return CallCounts(len(ranks), within, bars, missed.most_common(MISSED_TOOLS))


def reports() -> QuerySet[Any]:
    """Return users' "wrong tools" reports that no admin has handled yet, newest first.

    Each has the user's `request`, and `missed`: a tool that was called though not in the top ten.
    """
    beyond = Call.objects.filter(
        workspace=OuterRef("conversation"), turn=OuterRef("turn"), rank__gt=SIZE
    )
    unhandled = SelectionFeedback.objects.filter(handled=False).select_related("turn")
    return unhandled.annotate(
        request=Left("message__text", MAX_EXAMPLE_CHARACTERS),
        conversation=F("message__conversation"),
        missed=Subquery(beyond.order_by("-created").values("name")[:1]),
    ).order_by("-created")
