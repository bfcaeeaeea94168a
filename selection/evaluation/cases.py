"""Labelled requests, one JSON object a line, for evaluate_selection and import_examples."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from selection.ranking.ranker import Utterance
from tools.db import storable


class BadCases(Exception):
    """The message names the line and what is wrong with it."""


class Case(NamedTuple):
    dialogue: list[Utterance]  # Ends in the user's message.
    expected: list[str]


class _Message(BaseModel):
    role: Literal["user", "assistant"]
    content: str
    tools: tuple[str, ...] = ()


class _Line(BaseModel):
    messages: list[_Message] = Field(min_length=1)
    expected: list[str] = Field(min_length=1)


def read_cases(path: Path) -> list[Case]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadCases(f"Could not read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadCases(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise BadCases(f"{path} is not UTF-8 text: it may be UTF-16. Save it as UTF-8.")
    lines = enumerate(text.split("\n"), start=1)
    cases = [_case(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    if not cases:
        raise BadCases(f"{path} has no cases.")
    return cases


def _case(line: str, where: str) -> Case:
    try:
        parsed = _Line.model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "each line must be one JSON object"
        raise BadCases(f"{where}: {field}: {first['msg']}.") from None
    if parsed.messages[-1].role != "user":
        raise BadCases(f"{where}: the last message must be the user's.")
    dialogue = [Utterance(m.role, storable(m.content), m.tools) for m in parsed.messages]
    return Case(dialogue, parsed.expected)


def of_known_tools(
    cases: list[Case], names: Collection[str], *, warn: Callable[[str], object]
) -> list[Case]:
    """Leaves out, with a warning, each case that expects a tool which is not among these."""
    known = [case for case in cases if all(name in names for name in case.expected)]
    if unknown := sorted({name for case in cases for name in case.expected if name not in names}):
        listed = ", ".join(unknown[:10]) + (", …" if len(unknown) > 10 else "")
        if not known:
            raise BadCases(f"Every line names a tool that is not available: {listed}.")
        warn(f"Skipped {len(cases) - len(known)} of {len(cases)} lines. Not available: {listed}.")
    return known
