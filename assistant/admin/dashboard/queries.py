"""The dashboard's database queries. Each reads a bounded number of rows."""

from collections import defaultdict
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from assistant.models import Turn
from tools.models import Call, Tool, User, WarmingCount
from tools.warming.recordings import SAMPLE_CALLS, Timing, sample_of, timing_of

MOST_TURNS = 100_000
MOST_TOOLS = 50

TIMES = ("selection_ms", "first_token_ms", "writing_ms", "tools_ms")
_TURN_SUMS = ("input_tokens", "cached_tokens", "output_tokens", "cost", "tool_cost", "total_ms")
_WARMING_SUMS = ("hits", "saved_ms", "wasted", "wasted_price")

Sums = dict[str, float]


class Period(NamedTuple):
    days: list[date]
    start: datetime

    @classmethod
    def last(cls, count: int) -> "Period":
        zone = timezone.get_default_timezone()
        today = timezone.localdate(timezone=zone)
        days = [today - timedelta(days=ago) for ago in reversed(range(count))]
        return cls(days, datetime.combine(days[0], time.min, zone))


class ToolFigures(NamedTuple):
    tool: Tool
    timing: Timing
    warming: Sums


def latest_turns(period: Period) -> QuerySet[Turn]:
    ended = Turn.objects.exclude(state=Turn.State.RUNNING)
    return ended.filter(created__gte=period.start).order_by("-created")


def with_usernames(turns: QuerySet[Turn]) -> QuerySet[Turn]:
    """Annotate each turn with its user's `username`, which is None for a deleted user."""
    names = User.objects.filter(pk=OuterRef("user_id")).values("username")
    return turns.annotate(username=Subquery(names))


def turns_cut_at(period: Period) -> datetime | None:
    """The time before which the dashboard ignores turns, or None if it can sum them all.

    A period with more than `MOST_TURNS` is cut to its latest ones.
    """
    times = Turn.objects.filter(created__gte=period.start).values_list("created", flat=True)
    return next(iter(times.order_by("-created")[MOST_TURNS : MOST_TURNS + 1]), None)


def turns_by_day(period: Period, *, after: datetime | None) -> dict[date, Sums]:
    turns = latest_turns(period).filter(created__gt=after) if after else latest_turns(period)
    counts = {"turns": Count("pk"), "unpriced": Count("pk", Q(cost=None, input_tokens__gt=0))}
    days = _sums(turns, _day(), (*_TURN_SUMS, *TIMES), **counts)
    for day, outside in costs_outside_turns(period).items():
        sums = days.setdefault(day, dict.fromkeys((*_TURN_SUMS, *TIMES, *counts), 0.0))
        sums["tool_cost"] += outside["price"]
    return days


def costs_outside_turns(period: Period) -> dict[date, Sums]:
    """Sum, by day, the prices of tool calls made outside any turn, such as with "Try it"."""
    calls = Call.objects.filter(created__gte=period.start, run_by=None, price__gt=0)
    return _sums(calls, _day(), ("price",))


def _day() -> TruncDate:
    return TruncDate("created", tzinfo=timezone.get_default_timezone())


def warming_by_day(period: Period) -> dict[date, Sums]:
    return _sums(WarmingCount.objects.filter(day__gte=period.days[0]), F("day"), _WARMING_SUMS)


def warming_by_tool(period: Period, **filters: Any) -> dict[int, Sums]:
    counts = WarmingCount.objects.filter(day__gte=period.days[0], **filters)
    return _sums(counts, F("tool"), _WARMING_SUMS)


def total(groups: dict[Any, Sums]) -> Sums:
    names = next(iter(groups.values()), ())
    return {name: sum(group[name] for group in groups.values()) for name in names}


def busiest_tools(period: Period) -> tuple[list[ToolFigures], int]:
    """Return figures for the most used tools, and the number of calls sampled for timings."""
    sample = sample_of(Call.objects.filter(created__gte=period.start), limit=SAMPLE_CALLS)
    calls = defaultdict[Any, list[Call]](list)
    for call in sample:
        calls[call.tool_id].append(call)
    warming = warming_by_tool(period)

    def activity(pk: Any) -> tuple[int, float]:
        return len(calls[pk]), warming[pk]["hits"] + warming[pk]["wasted"] if pk in warming else 0

    ids = sorted({*calls, *warming} - {None}, key=activity, reverse=True)[:MOST_TOOLS]
    tools = Tool.objects.filter(pk__in=ids).defer("as_listed")
    rows = [ToolFigures(t, timing_of(t, calls[t.pk]), warming.get(t.pk, {})) for t in tools]
    return sorted(rows, key=lambda row: activity(row.tool.pk), reverse=True), len(sample)


def _sums(rows: QuerySet[Any], key: Any, fields: tuple[str, ...], **more: Any) -> dict[Any, Sums]:
    aggregates = {name: Sum(name) for name in fields} | more
    groups = rows.order_by().annotate(key=key).values("key")
    found = groups.annotate(**{f"sum_{name}": value for name, value in aggregates.items()})
    return {g["key"]: {name: float(g[f"sum_{name}"] or 0) for name in aggregates} for g in found}
