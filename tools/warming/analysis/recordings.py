"""How a call was written: its fragments, their times, and when each field closed."""

import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

from tools.models import Call
from tools.warming.scanning import Field, Scanner


@dataclass(frozen=True)
class Recording:
    text: str
    ends: list[int]  # The length of the text after each fragment.
    times: list[float]  # Milliseconds from the call's start to each fragment.

    @classmethod
    def of_call(cls, call: Call) -> Self:
        """The reverse of `Draft.timeline`."""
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
        """The index of the fragment that brought the text to this length."""
        return bisect_left(self.ends, length)

    def time_at(self, length: int) -> float:
        return self.times[self.fragment_with(length)]

    def required_end(self, schema: dict[str, Any]) -> int | None:
        """The length at which every required value had closed, if they all did."""
        ends = {field.name: field.end for field in self.fields}
        required = schema.get("required", ())
        if not self.ends or not ends.keys() >= set(required):
            return None
        return max((ends[name] for name in required), default=self.text.find("{") + 1)

    def spans(self) -> Iterator[tuple[str, int, int]]:
        """Each field's name, start and end. Its key and the comma before it are part of it."""
        starts = [0, *(field.end for field in self.fields)]
        return ((f.name, start, f.end) for f, start in zip(self.fields, starts, strict=False))
