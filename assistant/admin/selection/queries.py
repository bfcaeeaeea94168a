"""Queries for the report on tool selection. Each covers only the latest rows, to stay quick."""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, QuerySet
from django.db.models.functions import Left

from assistant.models import SelectionFeedback, Turn
from selection.models import MAX_EXAMPLE_CHARACTERS
from selection.ranking.cut import SIZE
from tools.models import Call

TURNS, CALLS, REPORTS, MISSED_TOOLS = 5000, 20_000, 50, 10
BANDS = [*((rank, rank) for rank in range(1, SIZE + 1)), (11, 15), (16, 25), (26, 50), (51, 100)]


class Offers(NamedTuple):
    """Totals of how tool selection did in recent turns. Tokens are the providers' own counts."""

    turns: int
    rounds: int
    loading_rounds: int
    input_tokens: int
    cached_tokens: int
    calls: int
    missed: Counter[str]  # Calls of each tool that selection had not sent.
    fallbacks: list[tuple[str, int]]

    @property
    def hits(self) -> int:
        return self.calls - self.missed.total()

    @property
    def most_missed(self) -> list[tuple[str, int]]:
        return self.missed.most_common(MISSED_TOOLS)

    @property
    def fell_back(self) -> int:
        return sum(count for _, count in self.fallbacks)


class Bar(NamedTuple):
    label: str
    calls: int
    is_beyond: bool  # Its ranks are past the ten.


class CallCounts(NamedTuple):
    ranked: int
    bars: list[Bar]


def offers(*, since: datetime) -> Offers:
    """Total the tool selection figures and token usage of the turns since a given time."""
    turns = Turn.objects.filter(created__gte=since, selection__isnull=False).order_by("-created")
    rows = turns.values("selection", "rounds", "input_tokens", "cached_tokens")[:TURNS]
    cards = [{**row, **card} for row in rows if (card := row["selection"]) and card["permitted"]]

    def total(figure: str) -> int:
        return sum(card.get(figure, 0) for card in cards)  # Earlier releases stored fewer figures.

    return Offers(
        turns=len(cards),
        rounds=total("rounds"),
        loading_rounds=total("loading_rounds"),
        input_tokens=total("input_tokens"),
        cached_tokens=total("cached_tokens"),
        calls=total("calls"),
        missed=Counter(name for card in cards for name in card.get("missed", ())),
        fallbacks=Counter(card["fallback"] for card in cards if card["fallback"]).most_common(),
    )


def calls(*, since: datetime) -> CallCounts:
    """Count recent tool calls by the rank that selection gave their tool, as histogram bars."""
    latest = Call.objects.filter(created__gte=since).order_by("-created")[:CALLS]
    ranks = [rank for rank in latest.values_list("rank", flat=True) if rank]
    bars = [
        Bar(
            f"{low}–{high}" if low < high else str(low),
            sum(low <= rank <= high for rank in ranks),
            is_beyond=low > SIZE,
        )
        for low, high in BANDS
    ]
    last = BANDS[-1][1]
    bars.append(Bar(f">{last}", sum(rank > last for rank in ranks), is_beyond=True))
    return CallCounts(len(ranks), bars)


def reports() -> QuerySet[Any]:
    """Users' unhandled reports of wrong tools, newest first, with the message as `request`."""
    unhandled = SelectionFeedback.objects.filter(handled=False).select_related("turn")
    request = Left("message__text", MAX_EXAMPLE_CHARACTERS)
    return unhandled.annotate(request=request, conversation=F("message__conversation")).order_by(
        "-created"
    )
