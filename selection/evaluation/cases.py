"""Reads labelled requests from JSON Lines, for `evaluate_selection` and `import_examples`."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from selection.json_lines import BadFile, first_ten, read_lines
from selection.ranking.ranker import Utterance
from tools.db import storable


class Case(NamedTuple):
    """A labelled request: a dialogue, and the tools that its last message needs."""

    dialogue: list[Utterance]  # Ends in the user's message.
    expected: list[str]
    also: Mapping[str, list[str]] = {}  # For an expected tool, others that would do as well.
    kind: str = ""

    @property
    def choices(self) -> list[list[str]]:
        """One list for each expected tool: that tool's name, then its accepted alternatives."""
        return [[name, *self.also.get(name, ())] for name in self.expected]


class _Message(BaseModel):
    role: Literal["user", "assistant"]
    content: str
    tools: tuple[str, ...] = ()


class _Line(BaseModel):
    messages: list[_Message] = Field(min_length=1)
    expected: list[str] = Field(min_length=1)
    also: dict[str, list[str]] = {}
    kind: str = ""


def read_cases(path: Path) -> list[Case]:
    return [_case(parsed, where) for where, parsed in read_lines(path, _Line)]


def _case(parsed: _Line, where: str) -> Case:
    if parsed.messages[-1].role != "user":
        raise BadFile(f"{where}: the last message must be the user's.")
    dialogue = [Utterance(m.role, storable(m.content), m.tools) for m in parsed.messages]
    return Case(dialogue, parsed.expected, parsed.also, parsed.kind)


def of_known_tools(
    cases: list[Case], names: Collection[str], *, warn: Callable[[str], object]
) -> list[Case]:
    """Drop, with a warning, the cases that expect a tool not in `names`. Raise if none remain."""
    known = [case for case in cases if all(name in names for name in case.expected)]
    if unknown := sorted({name for case in cases for name in case.expected if name not in names}):
        listed = first_ten(unknown)
        if not known:
            raise BadFile(f"Every line names a tool that is not available: {listed}.")
        warn(f"Skipped {len(cases) - len(known)} of {len(cases)} lines. Not available: {listed}.")
    return known
