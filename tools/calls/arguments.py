"""From a draft to a finished call or a rejection. Only a finished call has arguments to run."""

import time
import zlib
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import jiter
from django.conf import settings

from tools.models import StoredItem, Tool


@dataclass(slots=True, eq=False)
class Draft:
    """A call that is being written. For display and warming: a later field can change it all."""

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
        """Each fragment's length, then each one's milliseconds since the one before."""
        at = [round((moment - self.started) * 1000) for moment in self.times]
        gaps = [later - earlier for earlier, later in zip([0, *at], at, strict=False)]
        return zlib.compress(array("I", [*map(len, self.fragments), *gaps]).tobytes(), 1)


class FinishedCall(NamedTuple):
    tool: Tool
    arguments: dict[str, Any]
    files: Mapping[str, StoredItem] = {}  # Those that the arguments name, by handle.


class Rejected(NamedTuple):
    reason: str


def finish(draft: Draft, tool: Tool) -> FinishedCall | Rejected:
    """Judge the whole buffer of a reply that ended cleanly."""
    arguments = parse_strictly(draft.text)
    if isinstance(arguments, Rejected):
        return arguments
    return check(tool, tool.portable.restore(arguments))


def check(tool: Tool, arguments: dict[str, Any]) -> FinishedCall | Rejected:
    if problems := tool.checker.problems(arguments):
        return Rejected("The arguments do not fit the schema. " + " ".join(problems))
    return FinishedCall(tool, arguments)


def parse_strictly(text: str) -> dict[str, Any] | Rejected:
    """One JSON object: no repair, repeated keys, NaN, rounded numbers or trailing bytes."""
    if len(text) > settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS:
        limit = settings.TOOLCRIB_MAX_ARGUMENT_CHARACTERS
        return Rejected(f"The arguments are longer than {limit:,} characters.")
    if text.strip() in ("", "null"):  # How providers spell "no arguments".
        return {}
    try:
        value = jiter.from_json(
            text.encode(), allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal"
        )
        value = _with_floats(value, depth=settings.TOOLCRIB_MAX_NESTING)
    except _Inexact as error:
        return Rejected(
            f"The number {error!s:.60} can't be sent exactly. "
            "Write it with at most 15 digits, or as a string if the tool takes one."
        )
    except ValueError as error:
        return Rejected(f"The arguments are not valid JSON: {str(error)[:300]}.")
    if not isinstance(value, dict):
        return Rejected("The arguments must be one JSON object.")
    return value


class _Inexact(Exception):
    """A float would round this number."""


def _with_floats(value: Any, *, depth: int) -> Any:
    """The value with each decimal as the float that is written the same. Integers stay exact."""
    if isinstance(value, Decimal):
        if Decimal(repr(float(value))) != value:
            raise _Inexact(value)
        return float(value)
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        raise ValueError(f"nested more than {settings.TOOLCRIB_MAX_NESTING} deep")
    if isinstance(value, list):
        return [_with_floats(item, depth=depth - 1) for item in value]
    return {key: _with_floats(item, depth=depth - 1) for key, item in value.items()}
