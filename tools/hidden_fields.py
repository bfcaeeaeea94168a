"""Hiding a tool's optional fields from the model, and measuring what each field costs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.db import transaction

from tools.models import Call, Tool
from tools.schemas.for_providers import optional_fields
from tools.schemas.spec import estimate_tokens
from tools.text import compact
from tools.warming.recordings import Recording


class FieldUsage(NamedTuple):
    """How often one optional field is used, and what it costs in tokens and time."""

    name: str
    hidden: bool
    input_tokens: int  # Estimated, in each request that offers the tool.
    uses: int
    output_tokens: float | None  # Estimated, in each call that uses it.
    writing_ms: float | None  # Measured, in each call that uses it.


class CannotHide(Exception):
    """Raised on an attempt to hide something that is not an optional field of the tool."""


def field_usage(tool: Tool, calls: Sequence[Call]) -> list[FieldUsage]:
    """Count each optional field's uses and tokens in these calls. The least used come first."""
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
    """Hide an optional field from the model, or show it again. Validation is unaffected."""
    tool = Tool.objects.select_for_update().get(pk=tool_id)
    if hidden and name not in optional_fields(tool.input_schema):
        raise CannotHide(f"“{name}” is not an optional field of {tool.name}.")
    others = [other for other in tool.hidden_fields if other != name]
    tool.hidden_fields = [*others, name] if hidden else others
    tool.save(update_fields=["hidden_fields"])
