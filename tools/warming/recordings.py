"""Recordings of how calls' arguments were streamed, and timing statistics drawn from them."""

import math
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

from django.db.models import Func, IntegerField, QuerySet

from tools.models import Call, Tool
from tools.warming.scanning import Field, Scanner

SAMPLE_BYTES = 1_000_000  # Bounds a page's work, however many or long the calls are.
SAMPLE_CALLS = 2_000
_NOT_SAMPLED = (Call.State.INVALID, Call.State.CUT_OFF, Call.State.CANCELLED)


@dataclass(frozen=True)
class Recording:
    """A call's arguments as they were streamed: the text, and when each fragment arrived."""

    text: str
    ends: list[int]  # The length of the text after each fragment.
    times: list[float]  # Milliseconds from the call's start to each fragment.

    @classmethod
    def of_call(cls, call: Call) -> Self:
        """Build a recording from the argument text and fragment timeline stored with a call."""
        numbers = array("I", zlib.decompress(call.timeline) if call.timeline else b"")
        half = len(numbers) // 2
        return cls(call.written, [*accumulate(numbers[:half])], [*accumulate(numbers[half:])])

    @classmethod
    def of_fragments(cls, fragments: list[str], *, per_second: float) -> Self:
        times = [number * 1000 / per_second for number in range(1, len(fragments) + 1)]
        return cls("".join(fragments), [*accumulate(map(len, fragments))], times)

    @property
    def fragments(self) -> Iterator[str]:
        return (self.text[start:end] for start, end in pairwise([0, *self.ends]))

    @cached_property
    def fields(self) -> list[Field]:
        scanner = Scanner()
        scanner.feed(self.text)
        return scanner.fields

    def fragment_with(self, length: int) -> int:
        """The index of the fragment in which the text reached this many characters."""
        return bisect_left(self.ends, length)

    def time_at(self, length: int) -> float:
        return self.times[self.fragment_with(length)]

    def required_end(self, schema: dict[str, Any]) -> int | None:
        """The text offset where the last required argument ends, or None if one is missing."""
        ends = {field.name: field.end for field in self.fields}
        required = schema.get("required", ())
        if not self.ends or not ends.keys() >= set(required):
            return None
        return max((ends[name] for name in required), default=self.text.find("{") + 1)

    def spans(self) -> Iterator[tuple[str, int, int]]:
        """Yield (name, start offset, end offset) for each top-level field in the text."""
        starts = [0, *(field.end for field in self.fields)]
        return ((f.name, start, f.end) for f, start in zip(self.fields, starts, strict=False))


class Timing(NamedTuple):
    """Percentiles, in ms, of how long a tool's calls ran and how much earlier they could start.

    The window runs from a call's last required value to its last fragment.
    """

    calls: int
    window_p50: float | None
    window_p90: float | None
    run_p50: float | None


def sample_of(calls: QuerySet[Call], *, limit: int) -> list[Call]:
    """Load up to `limit` recent valid calls by models, with their text for the first megabyte."""
    size = Func("written", function="octet_length", output_field=IntegerField())
    valid = calls.filter(tool__isnull=False, reply__isnull=False).exclude(state__in=_NOT_SAMPLED)
    figures = ("id", "tool_id", "milliseconds", "window_ms")
    latest = list(valid.order_by("-created").values(*figures, size=size)[:limit])
    before = accumulate([row.pop("size") for row in latest], initial=0)
    ids = [row["id"] for row, read in zip(latest, before, strict=False) if read < SAMPLE_BYTES]
    whole = Call.objects.only(*figures, "written", "timeline").in_bulk(ids)
    return [whole.get(row["id"]) or Call(**row) for row in latest]


def timing_of(tool: Tool, calls: Sequence[Call]) -> Timing:
    windows = [ms for call in calls if (ms := _window(tool, call)) is not None]
    runs = [call.milliseconds for call in calls if call.milliseconds is not None]
    return Timing(
        len(calls), _percentile(windows, 0.5), _percentile(windows, 0.9), _percentile(runs, 0.5)
    )


def keep_windows(calls: QuerySet[Call]) -> None:
    """Save in `window_ms` how much earlier each recent call could have been sent.

    That is the time from its last required argument to its last fragment, which can't be worked out
    once the call's text is erased.
    """
    recorded = [call for call in sample_of(calls, limit=SAMPLE_CALLS) if call.timeline]
    tools: dict[Any, Tool] = Tool.objects.in_bulk({call.tool_id for call in recorded})
    for call in recorded:
        call.window_ms = _window(tools[call.tool_id], call) if call.tool_id in tools else None
    Call.objects.bulk_update(recorded, ["window_ms"], batch_size=200)


def _window(tool: Tool, call: Call) -> float | None:
    """The milliseconds from a call's last required argument to its last fragment, or None."""
    recording = Recording.of_call(call)
    if not recording.ends or (end := recording.required_end(tool.portable.schema)) is None:
        return call.window_ms
    return recording.times[-1] - recording.time_at(end)


def _percentile(values: list[float], share: float) -> float | None:
    return sorted(values)[math.ceil(len(values) * share) - 1] if values else None
