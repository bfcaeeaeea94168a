"""The sources that are connected: their settings, their last sync, and "Sync now"."""

import shlex
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.timesince import timesince
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from tools.admin.base import actor, badge, list_link
from tools.admin.credentials import CredentialInline
from tools.admin.fields import CommandField
from tools.admin.source_adding import SourceAdding
from tools.errors import SourceError
from tools.importing.sync import sync_source
from tools.models import Source

KINDS = {"mcp": "MCP", "openapi": "OpenAPI", "http": "HTTP", "python": "Python"}


class SourceForm(forms.ModelForm[Source]):
    """Shows the parts of `config` that an admin may change as fields of their own."""

    class Meta:
        help_texts = {
            "trust_hints": "New tools that the source calls read-only then run without approval. "
            "Mark those that are already here in the list of tools."
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        config = self.instance.config
        self.initial["stateless"] = config.get("stateless", False)
        self.initial["command"] = shlex.join([config.get("command", ""), *config.get("args", [])])
        if "url" in self.fields:
            self.fields["url"].required = self.instance.kind == "mcp"

    def save(self, commit: bool = True) -> Source:
        if "command" in self.changed_data:
            self.instance.config |= self.cleaned_data["command"]
        if "stateless" in self.changed_data:
            self.instance.config["stateless"] = self.cleaned_data["stateless"]
        return super().save(commit)


class ServerSettingsForm(SourceForm):
    stateless = forms.BooleanField(required=False, help_text="Users may share one session.")


class CommandSettingsForm(ServerSettingsForm):
    command = CommandField(widget=forms.TextInput({"class": "vLargeTextField"}))


class SourceAdmin(SourceAdding):
    list_display = ["name", "kind_name", "address", "tool_count", "last_sync"]
    search_fields = ["name", "url"]
    autocomplete_fields = ["groups"]
    deleted_with = ("tools",)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:pk>/sync/", self.sync), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Source]:
        sources = super().get_queryset(request).select_related("sync_state")
        return sources.annotate(tool_count=Count("tools")).order_by("name")

    def has_change_permission(self, request: HttpRequest, source: Source | None = None) -> bool:
        if source and _is_command(source):
            return actor(request).is_superuser
        return super().has_change_permission(request, source)

    def get_fields(self, request: HttpRequest, source: Any = None) -> Any:
        if source.kind == "python":
            return ["groups"]
        if source.is_described_by_document:
            where = ["url", "document_url"]
        elif self.has_change_permission(request, source):
            where = ["command" if _is_command(source) else "url", "stateless"]
        else:
            where = ["url"]
        return ["name", *where, "trust_hints", "warm", "groups"]

    def get_readonly_fields(self, request: HttpRequest, source: Any = None) -> Any:
        """These grant and un-gate the tools that the next sync brings."""
        may_grant = request.user.has_perm("tools.change_tool")
        return [] if may_grant else ["trust_hints", "warm", "groups"]

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = SourceForm
        if obj.kind == "mcp":
            form = CommandSettingsForm if _is_command(obj) else ServerSettingsForm
        return super().get_form(request, obj, change, **kwargs, form=form)

    def get_inlines(self, request: HttpRequest, source: Any) -> Any:
        return [] if source.kind == "python" else [CredentialInline]

    @method_decorator(sensitive_post_parameters())
    def change_view(self, *args: Any, **kwargs: Any) -> HttpResponse:
        return super().change_view(*args, **kwargs)

    @method_decorator(require_POST)
    def sync(self, request: HttpRequest, pk: int) -> HttpResponse:
        source = self.access(request, pk, change=True)
        try:
            report = sync_source(source, by=actor(request))
        except SourceError as error:
            self.message_user(request, f"Nothing was changed. {error}", messages.ERROR)
        else:
            self.message_user(request, f"Synced {source}: {report.summary}.")
        return redirect("admin:tools_source_change", pk)

    @admin.display(description="kind", ordering="kind")
    def kind_name(self, source: Source) -> str:
        return KINDS.get(source.kind, source.kind)

    def address(self, source: Source) -> str:
        return source.url or source.config.get("command", "")

    @admin.display(description="tools", ordering="tool_count")
    def tool_count(self, source: Any) -> str:
        return list_link("tools_tool", f"{source.tool_count:,}", source__id__exact=source.pk)

    def last_sync(self, source: Source) -> str | None:
        state = getattr(source, "sync_state", None)
        if state is None or state.running:
            return state and badge("Running", "warn")
        outcome = badge("Failed", "bad") if state.error else badge("OK", "good")
        ago = timesince(state.finished or state.started, depth=1)
        return format_html("{} {} ago<small>{}</small>", outcome, ago, Truncator(state).chars(140))


def _is_command(source: Source) -> bool:
    return "command" in source.config
