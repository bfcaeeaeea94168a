"""Assistants: a prompt, a model and a set of tools, granted to groups."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError

from assistant.providers.available import all_models
from tools.admin.base import badge
from tools.admin.fields import ProseField
from tools.admin.policies import PEOPLE_FIELDS, TOOL_FIELDS, PolicyAdmin, PolicyForm
from tools.models import Assistant

MOST_SUGGESTIONS, LONGEST_SUGGESTION = 6, 200


class AssistantForm(PolicyForm[Assistant]):
    model = forms.ChoiceField(
        required=False,
        help_text="Used unless the user picks another. Someone who may not use it gets their own.",
    )
    suggestions = ProseField(
        required=False, rows=4, help_text="Opening messages to offer, one on each line."
    )

    class Meta:
        field_classes = {"prompt": partial(ProseField, rows=8)}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["suggestions"] = "\n".join(self.instance.suggestions)
        choices = {"": "Each user's default"} | {model.name: model.name for model in all_models()}
        choices.setdefault(self.instance.model, f"{self.instance.model} (not available)")
        if isinstance(field := self.fields.get("model"), forms.ChoiceField):
            field.choices = list(choices.items())

    def clean_suggestions(self) -> list[str]:
        if "suggestions" not in self.changed_data:  # `apply` may have stored some of several lines.
            return list(self.instance.suggestions)
        lines = [line.strip() for line in self.cleaned_data["suggestions"].split("\n")]
        lines = list(dict.fromkeys(filter(None, lines)))
        if len(lines) > MOST_SUGGESTIONS or any(len(line) > LONGEST_SUGGESTION for line in lines):
            raise ValidationError(
                f"Give at most {MOST_SUGGESTIONS}, of up to {LONGEST_SUGGESTION} characters each."
            )
        self.instance.suggestions = lines  # Django leaves an emptied field with a default alone.
        return lines


@admin.register(Assistant)
class AssistantAdmin(PolicyAdmin[Assistant]):
    form = AssistantForm
    list_display = ["name", "title", "state", "model", "which_tools", "for_whom"]
    search_fields = ["name", "title"]
    fieldsets = [
        (None, {"fields": ["name", "title", "prompt", "model", "suggestions"]}),
        (
            "Its tools",
            {
                "fields": TOOL_FIELDS,
                "description": "People get those that they are also granted. This grants none.",
            },
        ),
        ("Who may use it", {"fields": ["enabled", *PEOPLE_FIELDS]}),
    ]

    def state(self, row: Assistant) -> str:
        if not row.enabled:
            return badge("Disabled")
        if row.model and row.model not in (model.name for model in all_models()):
            return badge("Its model is gone", "warn")
        return badge("Enabled", "good")
