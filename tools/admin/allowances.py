"""The admin pages of allowances. Saving one first shows which past calls it would allow."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from tools.admin.base import BaseAdmin, list_link
from tools.admin.fields import JSONTextField
from tools.calls import allowances
from tools.models import Allowance, Call


class AllowanceForm(forms.ModelForm[Allowance]):
    preview: allowances.Preview | None = None
    previewed = ""  # Names the definition that the page shows a preview of.

    class Meta:
        field_classes = {"arguments": partial(JSONTextField, rows=6)}

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Allowance.objects.filter(name=name, workspace=None).exclude(pk=self.instance.pk):
            raise ValidationError("Another allowance has this name.")
        return name

    def clean_arguments(self) -> Any:
        limits = self.cleaned_data["arguments"] or {}
        Allowance._meta.get_field("arguments").run_validators(limits)
        return limits

    def clean(self) -> dict[str, Any] | None:
        data = self.cleaned_data
        if not self.errors and not data["groups"] and not data["everyone"]:
            raise ValidationError({"groups": "Choose groups or everyone."})
        if not self.errors and set(self.changed_data) - {"name", "per_day"}:
            self._require_preview(data)
        return super().clean()

    def _require_preview(self, data: dict[str, Any]) -> None:
        draft, tools = Allowance(arguments=data["arguments"]), list(data["tools"])
        allowances.check_arguments(draft, tools)
        calls = Call.objects.all()
        if not data["everyone"]:
            calls = calls.filter(user__groups__in=data["groups"]).distinct()
        self.preview = allowances.preview(draft, tools, calls)
        ids = [sorted(row.pk for row in data[name]) for name in ("tools", "groups")]
        definition = ascii([ids, data["everyone"], data["arguments"]])
        self.previewed = salted_hmac(__name__, definition, algorithm="sha256").hexdigest()
        if self.data.get("previewed") != self.previewed:
            raise ValidationError("Not saved yet. Read what this allows, then save again.")


class AllowanceAdmin(BaseAdmin[Allowance]):
    form = AllowanceForm
    fields = ["name", "tools", "everyone", "groups", "arguments", "per_day"]
    list_display = ["name", "which_tools", "for_whom", "leaves_open", "per_day", "uses"]
    autocomplete_fields = ["tools", "groups"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Allowance]:
        rows = super().get_queryset(request).select_related("workspace__user")
        return rows.prefetch_related("tools", "groups")

    def has_change_permission(self, request: HttpRequest, row: Allowance | None = None) -> bool:
        """Whether the admin may edit the allowance. One that a user made can't be edited."""
        return not (row and row.workspace_id) and super().has_change_permission(request, row)

    @admin.display(description="tools")
    def which_tools(self, row: Allowance) -> str:
        return ", ".join(tool.name for tool in row.tools.all())

    def for_whom(self, row: Allowance) -> str:
        if row.workspace:
            where = "conversation" if row.workspace.conversation_id else "routine's runs"
            return f"{row.workspace.user}, in one {where}"
        return "Everyone" if row.everyone else ", ".join(g.name for g in row.groups.all())

    def leaves_open(self, row: Allowance) -> str:
        return ", ".join(row.open_arguments)

    def uses(self, row: Allowance) -> str:
        return list_link("tools_call", "Calls", allowance_id=row.pk)
