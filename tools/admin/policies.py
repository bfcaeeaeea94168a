"""The form and admin base classes shared by rules and assistants."""

from typing import Any, TypeVar

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator

from tools.admin.base import BaseAdmin
from tools.models import Source
from tools.models.policy import SOURCE_PREFIX, Policy
from tools.registry.policies import check_tool_names

P = TypeVar("P", bound=Policy)

TOOL_FIELDS = ("all_tools", "sources", "tools")
PEOPLE_FIELDS = ("everyone", "groups")


class NamesField(forms.CharField):
    """A list of names, typed with spaces, commas or new lines between them."""

    widget = forms.Textarea({"rows": 4, "class": "code", "spellcheck": "false"})

    def clean(self, value: Any) -> list[str]:
        return list(dict.fromkeys(super().clean(value).replace(",", " ").split()))

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (initial or "").split() != (data or "").split()


class PolicyForm(forms.ModelForm[P]):
    """Base form for rules and assistants, with checkboxes for sources and a list of tool names."""

    sources = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="All the tools that each has, now and later.",
    )
    tools = NamesField(required=False, help_text="Names of single tools, one on each line.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if all_tools := self.fields.get("all_tools"):
            all_tools.help_text = "Every tool, now and later. Otherwise, choose some below."
        stored = self.instance.tools
        chosen = [name for name in stored if name.startswith(SOURCE_PREFIX)]
        self.initial["sources"] = chosen
        self.initial["tools"] = "\n".join(name for name in stored if name not in chosen)
        labels = {SOURCE_PREFIX + n: n for n in Source.objects.values_list("name", flat=True)}
        gone = {name: f"{name.removeprefix(SOURCE_PREFIX)} (deleted)" for name in chosen}
        if isinstance(field := self.fields.get("sources"), forms.ChoiceField):
            field.choices = sorted((gone | labels).items())

    def clean_tools(self) -> list[str]:
        names: list[str] = self.cleaned_data["tools"]
        check_tool_names(names, kept=self.instance.tools)
        return names

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        if "tools" in data:
            data["tools"] = list(dict.fromkeys([*data.get("sources", ()), *data["tools"]]))
            self.instance.tools = data["tools"]
        if data.get("all_tools") and data.get("tools"):
            self.add_error("all_tools", "Untick this to keep to the chosen sources and tools.")
        if data.get("everyone") and data.get("groups"):
            self.add_error("everyone", "Untick this to keep to the chosen groups.")
        return data


class PolicyAdmin(BaseAdmin[P]):
    """Base admin for rules and assistants. Use it with a `PolicyForm`."""

    search_fields = ["name"]
    autocomplete_fields = ["groups"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[P]:
        return super().get_queryset(request).prefetch_related("groups")

    @admin.display(description="tools")
    def which_tools(self, policy: P) -> str:
        return "All" if policy.all_tools else Truncator(", ".join(policy.tools)).chars(120)

    @admin.display(description="for")
    def for_whom(self, policy: P) -> str:
        groups = ", ".join(sorted(group.name for group in policy.groups.all()))
        return "Everyone" if policy.everyone else groups or "Nobody"

    def sources(self, policy: P) -> str:
        """The policy's sources as text, shown to viewers who may not edit it."""
        names = (name for name in policy.tools if name.startswith(SOURCE_PREFIX))
        return ", ".join(name.removeprefix(SOURCE_PREFIX) for name in names)
