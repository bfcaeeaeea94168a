"""Assistants: a prompt, a model and a set of tools, granted to groups."""

from dataclasses import replace
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.html import format_html_join

from assistant.providers.available import all_models
from tools.admin.base import badge
from tools.admin.fields import ProseField
from tools.admin.policies import PEOPLE_FIELDS, TOOL_FIELDS, PolicyAdmin, PolicyForm
from tools.models import Assistant, Tool, User
from tools.permissions import Rights, rights_of_each
from tools.registry.cache import current_version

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
    readonly_fields = ["state"]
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

    def get_fieldsets(self, request: HttpRequest, row: Assistant | None = None) -> Any:
        state = [(None, {"fields": ["state"]})] if row else []
        return [*state, *super().get_fieldsets(request, row)]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        people = _distinct_rights()
        for row in listed.result_list:
            row.people = people
        return listed

    def state(self, row: Any) -> str:
        """Render badges for the problems that keep the assistant from working, or "Enabled"."""
        if not row.enabled:
            return badge("Disabled")
        people = getattr(row, "people", None) or _distinct_rights()
        problems = filter(None, [_model_problem(row), _tools_problem(row, people)])
        badges = format_html_join(" ", "{}", ([badge(text, "warn")] for text in problems))
        return badges or badge("Enabled", "good")


def _distinct_rights() -> list[Rights]:
    """The distinct sets of rights that active users have, by their groups and direct grants."""
    granted = set(Tool.users.through.objects.values_list("user", flat=True).distinct())
    everyone = rights_of_each(list(User.objects.values_list("pk", flat=True)))
    distinct = {
        (frozenset(rights.groups), id in granted and id): replace(rights, preference=None)
        for id, rights in everyone.items()
        if rights.is_active
    }
    return list(distinct.values())


def _model_problem(assistant: Assistant) -> str:
    if not assistant.model:
        return ""
    model = next((model for model in all_models() if model.name == assistant.model), None)
    if model is None:
        return "Its model is gone"
    return "Its model is not ready" if model.problem else ""


def _tools_problem(assistant: Assistant, people: list[Rights]) -> str:
    """A warning that names who would get no usable tool from this assistant, or ""."""

    def has_tools(members: list[Rights]) -> bool:
        return any(rights.tools(assistant.pk).tools for rights in members)

    groups = list(assistant.groups.all())
    if not (assistant.everyone or groups):
        return "For nobody"
    if not (assistant.all_tools or assistant.tools):
        return "No tools chosen"
    if assistant.everyone:
        return "" if has_tools(people) else "No usable tool"
    without = []
    for group in groups:
        members = [rights for rights in people if group.pk in rights.groups]
        # A group that is still empty is judged by what its first member would get.
        if not has_tools(members or [Rights(0, True, None, [group.pk], current_version())]):
            without.append(group.name)
    return f"No usable tool for {', '.join(sorted(without))}" if without else ""
