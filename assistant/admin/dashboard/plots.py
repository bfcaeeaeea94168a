"""The geometry of the plots. Templates turn it into SVG; positions are percentages."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

from assistant.admin.dashboard.queries import TIMES, Sums
from assistant.models import Turn
from tools.money import dollars
from tools.warming.audit import Audit, Verdict

TIME_LABELS = ("Selection", "First token", "Writing arguments", "Tools", "Text and the rest")
MOST_FIELDS = 20
MOST_TICKS = 400


class Box(NamedTuple):
    start: float
    size: float
    kind: str  # A class in figures.css.
    title: str


class Mark(NamedTuple):
    at: float
    label: str


class Plot(NamedTuple):
    title: str
    legend: Sequence[str]
    columns: list[tuple[float, list[Box]]]  # Each one's left edge, and its stack from the bottom.
    width: float
    levels: list[Mark]
    dates: list[Mark]


def number(value: float, unit: str = "") -> str:
    """Format a count, a time or money for display, as 12.3k, 450 ms or $0.02."""
    if unit == "$":
        return dollars(value)
    if unit == "ms":
        return f"{number(value / 1000)} s" if value >= 999.5 else f"{number(value)} ms"
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{float(f'{value:.3g}'):f}".rstrip("0").rstrip(".")


def time_split(times: Sequence[float], total: float) -> list[float]:
    return [*times, max(0, total - sum(times))]


def daily_plots(
    days: list[date], turns: Mapping[date, Sums], warming: Mapping[date, Sums]
) -> list[Plot]:
    times = {
        day: [ms / s["turns"] for ms in time_split([s[name] for name in TIMES], s["total_ms"])]
        for day, s in turns.items()
        if s["turns"]
    }
    tokens = {
        day: [s["cached_tokens"], s["input_tokens"] - s["cached_tokens"], s["output_tokens"]]
        for day, s in turns.items()
    }
    costs = {day: [s["cost"], s["tool_cost"]] for day, s in turns.items()}
    reads = {day: [s["hits"], s["wasted"]] for day, s in warming.items()}
    return [
        _plot("Time in a mean turn", TIME_LABELS, days, times, "ms"),
        _plot("Tokens, as reported", ["Cached input", "Other input", "Output"], days, tokens),
        _plot("Cost, estimated from list prices", ["Models", "Tools"], days, costs, "$"),
        _plot("Warming's reads", ["Served", "Wasted"], days, reads),
    ]


def turn_bars(turns: Sequence[Turn]) -> list[tuple[Turn, list[Box]]]:
    splits = [time_split([getattr(turn, name) for name in TIMES], turn.total_ms) for turn in turns]
    top = max(map(sum, splits), default=0) or 1
    return [
        (turn, list(_stack(TIME_LABELS, split, top, "ms")))
        for turn, split in zip(turns, splits, strict=True)
    ]


def _plot(
    title: str,
    legend: Sequence[str],
    days: list[date],
    values: Mapping[date, list[float]],
    unit: str = "",
) -> Plot:
    highest = max(map(sum, values.values()), default=0)
    levels = _levels(highest, smallest_step=0 if unit else 1) if highest else []
    slot = 100 / len(days)
    columns = [
        ((index + 0.15) * slot, list(_stack(legend, values[day], levels[-1], unit, day)))
        for index, day in enumerate(days)
        if day in values and levels
    ]
    labelled = range(len(days) - 1, -1, -math.ceil(len(days) / 7))
    return Plot(
        title,
        legend,
        columns,
        width=0.7 * slot,
        levels=[Mark(100 - 100 * level / levels[-1], number(level, unit)) for level in levels],
        dates=[Mark((i + 0.5) * slot, f"{days[i]:%b} {days[i].day}") for i in labelled],
    )


def _levels(highest: float, *, smallest_step: float) -> list[float]:
    """Choose round values for an axis's grid lines, from zero to `highest` or just past it."""
    power = 10.0 ** math.floor(math.log10(highest / 4))
    step = max(smallest_step, next(power * m for m in (1, 2, 5, 10) if power * m * 4 >= highest))
    return [step * index for index in range(math.ceil(highest / step) + 1)]


def _stack(
    legend: Sequence[str], values: list[float], top: float, unit: str, day: date | None = None
) -> Iterator[Box]:
    start, when = 0.0, f"{day:%b} {day.day}. " if day else ""
    for index, (label, value) in enumerate(zip(legend, values, strict=True)):
        size = 100 * value / top
        yield Box(start, size, f"series-{index}", f"{when}{label}: {number(value, unit)}")
        start += size


class Timeline:
    """Lays out the chart of how one call's arguments streamed in, by time or by length."""

    def __init__(self, audit: Audit) -> None:
        self._audit, self._recording = audit, audit.recording
        times = self._recording.times
        self.by_time = times[-1] - times[0] >= 10
        self._moments: Sequence[float] = times if self.by_time else self._recording.ends
        self._span = self._moments[-1] * 1.04  # Leaves room to see the last fragment's verdict.

    def rows(self) -> Iterator[tuple[str, list[Box]]]:
        recording = self._recording
        ticked = range(0, len(recording.ends), math.ceil(len(recording.ends) / MOST_TICKS))
        yield "Fragments", [Box(self._at(i), 0.2, "tick", self._tail(i)) for i in ticked]
        for name, start, end in list(recording.spans())[:MOST_FIELDS]:
            left, right = (self._at(recording.fragment_with(length)) for length in (start, end))
            yield (
                name,
                [Box(left, max(right - left, 0.4), "writing", recording.text[start:end][:200])],
            )
        for name, verdicts in self._audit.verdicts.items():
            yield f"{name} parse", list(self._runs(verdicts))
        for firing in self._audit.firings:
            kind = firing.verdict.name.lower()
            yield firing.rule, [Box(self._at(firing.fragment - 1), 0.8, kind, firing.outcome)]

    def axis(self) -> list[Mark]:
        return [
            Mark(100 * level / self._span, number(level, "ms" if self.by_time else ""))
            for level in _levels(self._span, smallest_step=1)
            if level < self._span * 0.97
        ]

    def _runs(self, verdicts: list[Verdict]) -> Iterator[Box]:
        """Yield a chart box for each stretch of consecutive fragments with the same verdict."""
        judged = zip(self._audit.judged, verdicts, strict=True)
        firsts = [next(run) for _, run in groupby(judged, key=lambda pair: pair[1])]
        rights = [*(self._at(index) for index, _ in firsts[1:]), 100]
        for (index, verdict), right in zip(firsts, rights, strict=True):
            yield Box(
                self._at(index), right - self._at(index), verdict.name.lower(), self._tail(index)
            )

    def _at(self, index: int) -> float:
        return 100 * self._moments[index] / self._span

    def _tail(self, index: int) -> str:
        end = self._recording.ends[index]
        return self._recording.text[max(0, end - 80) : end]
