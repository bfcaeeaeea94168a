"""What a tool's latest calls say about its fields, and hiding the fields that don't pay."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from django.db import transaction
from django.db.models import Func, IntegerField, QuerySet

from tools.models import Call, Tool
from tools.schemas.for_providers import optional_fields
from tools.schemas.spec import estimate_tokens
from tools.text import compact
from tools.warming.analysis.recordings import Recording

SAMPLE_BYTES = 1_000_000  # Bounds a page's work, however many or long the calls are.


class Timing(NamedTuple):
    """In milliseconds. The window runs from a call's last required value to its last fragment."""

    calls: int
    window_p50: float | None
    window_p90: float | None
    run_p50: float | None


class FieldUsage(NamedTuple):
    name: str
    hidden: bool
    input_tokens: int  # Estimated, in each request that offers the tool.
    uses: int
    output_tokens: float | None  # Estimated, in each call that uses it.
    writing_ms: float | None  # Measured, in each call that uses it.


class CannotHide(Exception):
    """The name is not one of the tool's optional fields."""


def sample_of(calls: QuerySet[Call], *, limit: int) -> list[Call]:
    """The latest of these calls that a model wrote, that were valid and are not erased."""
    size = Func("written", function="octet_length", output_field=IntegerField())
    valid = calls.filter(tool__isnull=False, reply__isnull=False, arguments__isnull=False)
    latest = list(valid.order_by("-created").values_list("pk", size)[:limit])
    read_before = accumulate((size for _, size in latest), initial=0)
    ids = [pk for (pk, _), read in zip(latest, read_before, strict=False) if read < SAMPLE_BYTES]
    return list(Call.objects.filter(pk__in=ids).only("tool", "written", "timeline", "milliseconds"))


def timing_of(tool: Tool, calls: Sequence[Call]) -> Timing:
    windows = [
        recording.times[-1] - recording.time_at(end)
        for recording in map(Recording.of_call, calls)
        if (end := recording.required_end(tool.portable.schema)) is not None
    ]
    runs = [call.milliseconds for call in calls if call.milliseconds is not None]
    return Timing(len(calls), _rank(windows, 0.5), _rank(windows, 0.9), _rank(runs, 0.5))


def _rank(values: list[float], share: float) -> float | None:
    return sorted(values)[math.ceil(len(values) * share) - 1] if values else None


def field_usage(tool: Tool, calls: Sequence[Call]) -> list[FieldUsage]:
    """The optional fields, least used first, then dearest first."""
    uses, tokens = Counter[str](), Counter[str]()
    milliseconds = defaultdict[str, float](float)
    for recording in map(Recording.of_call, calls):
        spans = {name: (start, end) for name, start, end in recording.spans()}
        for name, (start, end) in tool.portable.restore(spans).items():
            uses[name] += 1
            tokens[name] += estimate_tokens(recording.text[start:end])
            milliseconds[name] += recording.time_at(end) - recording.time_at(start)
    fields = [
        FieldUsage(
            name,
            hidden=name in tool.hidden_fields,
            input_tokens=estimate_tokens(compact({name: schema})),
            uses=uses[name],
            output_tokens=tokens[name] / uses[name] if uses[name] else None,
            writing_ms=milliseconds[name] / uses[name] if uses[name] else None,
        )
        for name, schema in optional_fields(tool.input_schema).items()
    ]
    return sorted(fields, key=lambda field: (field.uses, -field.input_tokens))


@transaction.atomic
def set_hidden(*, tool_id: int, name: str, hidden: bool) -> None:
    """Stop or resume showing the model a field. The full schema is left as it is."""
    tool = Tool.objects.select_for_update().get(pk=tool_id)
    if hidden and name not in optional_fields(tool.input_schema):
        raise CannotHide(f"“{name}” is not an optional field of {tool.name}.")
    others = [other for other in tool.hidden_fields if other != name]
    tool.hidden_fields = [*others, name] if hidden else others
    tool.save(update_fields=["hidden_fields"])
