"""The "Try it" form for a tool's arguments, built from its schema."""

import json
from typing import Any

from django import forms

from tools.admin.fields import JSONTextField, ProseField
from tools.calls.arguments import parse_strictly
from tools.models import Tool


class ArgumentsForm(forms.Form):
    as_json = ProseField(required=False, label="All arguments as one JSON object")

    def __init__(self, data: Any, *, tool: Tool, last: str = "") -> None:
        """Build a field for each argument, filled from `last`, the previous try's JSON."""
        super().__init__(data)
        before = parse_strictly(last)
        schema = tool.spec.schema  # Under the names that the model uses, as dispatch expects.
        self.names = {}
        for name, subschema in schema.get("properties", {}).items():
            about = subschema if isinstance(subschema, dict) else {}
            field = _field_for(about)
            field.label = f"{name} *" if name in schema.get("required", []) else name
            field.help_text = about.get("description", "")
            if isinstance(before, dict) and name in before:
                is_choice = isinstance(field, forms.ChoiceField)
                field.initial = json.dumps(before[name]) if is_choice else before[name]
            self.fields[f"argument-{name}"] = field
            self.names[f"argument-{name}"] = name

    def typed_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self.names]

    def arguments(self) -> str:
        """The entered arguments as JSON text, without the empty fields."""
        given = {name: self.cleaned_data[key] for key, name in self.names.items() if self[key].data}
        return self.cleaned_data["as_json"].strip() or json.dumps(given, ensure_ascii=False)


def _field_for(schema: dict[str, Any]) -> forms.Field:
    kinds = schema.get("type", [])
    kind = {*kinds} - {"null"} if isinstance(kinds, list) else {kinds}
    if values := schema.get("enum") or (kind == {"boolean"} and [True, False]):
        choices = [(json.dumps(v), v if isinstance(v, str) else json.dumps(v)) for v in values]
        return forms.TypedChoiceField(
            required=False, choices=[("", ""), *choices], coerce=json.loads
        )
    if kind == {"string"}:
        return ProseField(required=False, rows=1)
    field = JSONTextField(required=False, rows=3)
    field.widget.attrs["placeholder"] = f"JSON {' or '.join(sorted(kind)) or 'value'}"
    if kind in ({"integer"}, {"number"}):  # Read as JSON too, so that 3 doesn't become 3.0.
        field.widget = forms.NumberInput({"step": "any"})
    return field
