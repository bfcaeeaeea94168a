"""Parsing and validating the arguments that a model writes for a tool call."""

import time
import zlib
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from django.conf import settings

from tools.models import StoredItem, Tool
from tools.schemas.limits import problems_with
from tools.sources import traits_of
from tools.text import InexactNumber, parse_json


@dataclass(slots=True, eq=False)
class Draft:
    """A tool call that the model is still streaming. Its partial text is never run."""

    name: str
    id: UUID = field(default_factory=uuid4)
    fragments: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)
    times: list[float] = field(default_factory=list)  # When each fragment came.

    def write(self, fragment: str) -> None:
        self.fragments.append(fragment)
        self.times.append(time.monotonic())

    @property
    def text(self) -> str:
        return "".join(self.fragments)

    def timeline(self) -> bytes:
        """Encode each fragment's length and arrival time as compressed bytes, for audits."""
        at = [round((moment - self.started) * 1000) for moment in self.times]
        gaps = [later - earlier for earlier, later in zip([0, *at], at, strict=False)]
        return zlib.compress(array("I", [*map(len, self.fragments), *gaps]).tobytes(), 1)


class FinishedCall(NamedTuple):
    """A tool with complete, validated arguments."""

    tool: Tool
    arguments: dict[str, Any]
    files: Mapping[str, StoredItem] = {}  # Those that the arguments name, by handle.


class Rejected(NamedTuple):
    """The refusal of a call, with the reason that the model is told."""

    reason: str


def finish(draft: Draft, tool: Tool) -> FinishedCall | Rejected:
    """Parse and validate a draft's arguments. Use it only once its reply has ended cleanly."""
    arguments = parse_strictly(draft.text)
    if isinstance(arguments, Rejected):
        return arguments
    return check(tool, tool.portable.restore(arguments))


def check(tool: Tool, arguments: dict[str, Any]) -> FinishedCall | Rejected:
    """Check arguments against the tool's schema, what its source can send, and its rules."""
    if problems := tool.checker.problems(arguments):
        return Rejected("The arguments do not fit the schema. " + " ".join(problems))
    # Now, so that nobody is asked to approve a call that would then be refused.
    if tool.pk and (why := traits_of(tool.source).why_unsendable(tool, arguments)):
        return Rejected(f"The request can't be made: {why}")
    for rule in tool.rules:
        if problems := problems_with(arguments, rule.arguments, tool.input_schema, tool.binding):
            return Rejected(f"The rule {rule} forbids this for the user. " + " ".join(problems))
    return FinishedCall(tool, arguments)


def parse_strictly(text: str) -> dict[str, Any] | Rejected:
    """Parse one JSON object: no repair, repeated keys, NaN, rounded numbers or trailing bytes."""
    if len(text) > settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS:
        limit = settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS
        return Rejected(f"The arguments are longer than {limit:,} characters.")
    if text.strip() in ("", "null"):  # How providers spell "no arguments".
        return {}
    try:
        value = parse_json(text.encode())
        _check_depth(value, depth=settings.TOOLCRIB_MAX_NESTING)
    except InexactNumber as error:
        return Rejected(f"In the arguments, {error}.")
    except ValueError as error:
        return Rejected(f"The arguments are not valid JSON: {str(error)[:300]}.")
    if not isinstance(value, dict):
        return Rejected("The arguments must be one JSON object.")
    return value


def _check_depth(value: Any, *, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth == 0:
            raise ValueError(f"nested more than {settings.TOOLCRIB_MAX_NESTING} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth=depth - 1)
