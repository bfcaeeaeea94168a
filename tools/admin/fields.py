"""Form fields for text and JSON that don't count a browser's reformatting as an edit."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.forms.fields import InvalidJSONInput

from tools.admin.base import indented
from tools.text import parse_json


class ProseField(forms.CharField):
    """A text area field that normalises line ends to LF.

    Browsers submit CRLF, which would make each save an edit that syncs then leave alone.
    """

    def __init__(self, *, rows: int = 5, **options: Any) -> None:
        options |= {"strip": False, "widget": forms.Textarea({"rows": rows})}
        super().__init__(**options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n").replace("\r", "\n")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class JSONTextField(forms.JSONField):
    """A text area for JSON. Text that doesn't parse is shown again as typed, with the error."""

    def __init__(self, *, rows: int = 18, **options: Any) -> None:
        options["widget"] = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"})
        super().__init__(**options)

    def to_python(self, value: Any) -> Any:
        if not (value and value.strip()):
            return None
        try:
            return parse_json(value.encode())
        except ValueError as error:
            raise ValidationError(f"This is not valid JSON: {error}.") from None

    def bound_data(self, data: Any, initial: Any) -> Any:
        return InvalidJSONInput(data or "")  # Django's marker for text to show as it is.

    def prepare_value(self, value: Any) -> str:
        if isinstance(value, InvalidJSONInput):
            return value
        return "" if value is None else indented(value)

    def has_changed(self, initial: Any, data: str | None) -> bool:
        return (data or "").replace("\r\n", "\n") != self.prepare_value(initial)
