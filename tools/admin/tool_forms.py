"""The forms in which an admin edits one tool."""

from functools import partial
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from tools.admin.fields import JSONTextField, ProseField
from tools.admin.source_forms import url_field
from tools.importing import endpoints
from tools.models import Tool
from tools.schemas.validation import validate_schema


class ToolForm(forms.ModelForm[Tool]):
    class Meta:
        field_classes = {
            "description": ProseField,
            "input_schema": JSONTextField,
            "look_up": partial(JSONTextField, rows=3),
        }
        help_texts = {"input_schema": "A JSON Schema. Every call is checked against it."}

    def clean_look_up(self) -> Any:
        return self.cleaned_data["look_up"] or {}

    def clean_enabled(self) -> bool:
        enabled: bool = self.cleaned_data["enabled"]
        if enabled and self.instance.is_gone:
            raise ValidationError("Its source no longer lists it. It is enabled when it returns.")
        return enabled

    def clean(self) -> None:
        super().clean()
        if "input_schema" in self.changed_data and (schema := self._valid_schema()) is not None:
            self.check_schema(schema)

    def check_schema(self, schema: dict[str, Any]) -> None:
        endpoints.check_path_arguments(self.instance.binding, schema, field="input_schema")

    def _valid_schema(self) -> dict[str, Any] | None:
        """The entered schema, or None if it is invalid, which model validation reports."""
        try:
            validate_schema(schema := self.cleaned_data.get("input_schema"))
        except ValidationError:
            return None
        return schema


class HandMadeToolForm(ToolForm):
    method = forms.ChoiceField(choices=[(method, method) for method in endpoints.METHODS])
    url = url_field(
        label="URL",
        widget=forms.TextInput({"class": "vLargeTextField"}),
        help_text="{id} in the path is filled from that argument. The tool stays under its rules. "
        "No secret follows it to another host.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        tool = self.instance
        self.initial.update(method=tool.binding["method"], url=endpoints.url_of(tool))

    def clean(self) -> None:
        super().clean()
        data, changed = self.cleaned_data, self.changed_data
        if self.errors or not {"method", "url"} & set(changed):
            return
        if (schema := self._valid_schema()) is not None:
            endpoints.binding_for(data["method"], data["url"], schema=schema)
        is_write = data["method"] not in ("GET", "HEAD")
        if "method" in changed and is_write and data["read_only"] and "read_only" not in changed:
            raise ValidationError(
                {"read_only": f"A {data['method']} may write. Untick this to change the method."}
            )

    def check_schema(self, schema: dict[str, Any]) -> None:
        if "url" not in self.changed_data:
            super().check_schema(schema)
