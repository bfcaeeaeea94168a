"""Analyzing what would have been sent had a call been run before the model finished writing it."""

import json
import time
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import jiter

from tools.calls.arguments import FinishedCall, Rejected, check, parse_strictly
from tools.models import Call, Tool
from tools.warming.recordings import Recording
from tools.warming.warmer import GuessTrigger

Parsed = dict[str, Any] | Rejected


class Verdict(IntEnum):
    UNPARSED = 0
    INVALID = 1
    WRONG = 2  # It passes the schema, and is not what the model went on to say.
    RIGHT = 3


class Firing(NamedTuple):
    """The moment at which one early-send strategy would have sent a call, and with what result."""

    rule: str
    fragment: int  # Counted from one.
    early_ms: float
    verdict: Verdict
    arguments: str
    unwritten: list[str]  # Fields that had not been closed.

    @property
    def outcome(self) -> str:
        return ("unparsable", "invalid", "valid but wrong", "right")[self.verdict]


class Tally(NamedTuple):
    parsed: int
    valid: int
    wrong: int


def parse_tolerantly(text: str) -> Parsed:
    """Parse unfinished JSON by closing whatever is open, as streaming clients commonly do."""
    try:
        value = jiter.from_json(text.encode(), allow_inf_nan=False, partial_mode="trailing-strings")
    except ValueError as error:
        return Rejected(str(error))
    return value if isinstance(value, dict) else Rejected("Not an object.")


PARSERS = {"Strict": parse_strictly, "Tolerant": parse_tolerantly}


def tool_of(call: Call) -> Tool | None:
    """Return the call's tool, looking it up by name if the call was never linked to one."""
    return call.tool or Tool.objects.filter(name=call.name).first()


class Audit:
    """Parses and validates a streamed call's text as it stood after each fragment.

    A long call is sampled evenly, to parse at most `budget` characters. A schema can be slow to
    check, so prefixes are skipped after `seconds` of CPU. The whole text is always checked.
    """

    def __init__(self, recording: Recording, tool: Tool, *, budget: int, seconds: float) -> None:
        self.recording, self._tool = recording, tool
        count = len(recording.ends)
        step = max(1, -(-count * len(recording.text) // (2 * budget)))
        deadline = time.thread_time() + seconds
        self.final = self._check(parse_strictly(recording.text))
        self.judged: list[int] = []
        self.verdicts: dict[str, list[Verdict]] = {name: [] for name in PARSERS}
        for index in range(count - 1, -1, -step)[::-1]:
            if index == count - 1 or time.thread_time() < deadline:
                self.judged.append(index)
                for name, parse in PARSERS.items():
                    self.verdicts[name].append(self.judge(parse(self._prefix(index))))
        self.sampled = len(self.judged) < count

    @property
    def tallies(self) -> dict[str, Tally]:
        return {
            name: Tally(
                parsed=sum(verdict > Verdict.UNPARSED for verdict in verdicts),
                valid=sum(verdict > Verdict.INVALID for verdict in verdicts),
                wrong=verdicts.count(Verdict.WRONG),
            )
            for name, verdicts in self.verdicts.items()
        }

    @cached_property
    def firings(self) -> list[Firing]:
        return [*self._first_valid(), *self._required_fields(), *self._guesses()]

    def judge(self, parsed: Parsed) -> Verdict:
        if isinstance(parsed, Rejected):
            return Verdict.UNPARSED
        call = self._check(parsed)
        if isinstance(call, Rejected):
            return Verdict.INVALID
        final = self.final.arguments if isinstance(self.final, FinishedCall) else None
        return Verdict.RIGHT if json.dumps(call.arguments) == json.dumps(final) else Verdict.WRONG

    def _check(self, parsed: Parsed) -> FinishedCall | Rejected:
        if isinstance(parsed, Rejected):
            return parsed
        return check(self._tool, self._tool.portable.restore(parsed))

    def _prefix(self, index: int) -> str:
        return self.recording.text[: self.recording.ends[index]]

    def _first_valid(self) -> Iterator[Firing]:
        rule = "First valid tolerant parse" + (" in the sample" if self.sampled else "")
        for index, verdict in zip(self.judged, self.verdicts["Tolerant"], strict=True):
            if verdict > Verdict.INVALID:
                yield self._firing(rule, self.recording.ends[index])
                return

    def _required_fields(self) -> Iterator[Firing]:
        if (end := self.recording.required_end(self._tool.portable.schema)) is not None:
            yield self._firing("Required fields closed", end)

    def _guesses(self) -> Iterator[Firing]:
        rule = GuessTrigger(self._tool.portable.schema)
        for end, fragment in zip(self.recording.ends, self.recording.fragments, strict=True):
            if rule.feed(fragment):
                yield self._firing("Warming's guess", end)

    def _firing(self, rule: str, length: int) -> Firing:
        recording = self.recording
        parsed = parse_tolerantly(recording.text[:length])
        return Firing(
            rule,
            fragment=recording.fragment_with(length) + 1,
            early_ms=recording.times[-1] - recording.time_at(length),
            verdict=self.judge(parsed),
            arguments=""
            if isinstance(parsed, Rejected)
            else json.dumps(parsed, ensure_ascii=False),
            unwritten=[field.name for field in recording.fields if field.end > length],
        )
