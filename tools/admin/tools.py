"""The admin pages of one tool: editing it, its history and "Try it"."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.html import format_html

from tools.admin.arguments_form import ArgumentsForm
from tools.admin.base import IMPORT_RIGHTS, actor, indented, require
from tools.admin.diffs import label_of, versions_with_diffs
from tools.admin.tool_forms import HandMadeToolForm, ToolForm
from tools.admin.tool_list import ToolList
from tools.calls import manual
from tools.calls.approvals import AlreadyDecided, InvalidEdit
from tools.calls.inbox import statuses_of
from tools.errors import OverLimit
from tools.importing import endpoints
from tools.models import Tool
from tools.permissions import permitted_tools
from tools.registry import editing
from tools.registry.policies import rules_withholding, withholding_note


class ToolAdmin(ToolList):
    form = ToolForm
    autocomplete_fields = ["groups", "users"]
    readonly_fields = ["source", "name_at_source", "how_it_runs", "overridden"]
    fieldsets = [
        (None, {"fields": ["name", "description", "enabled"]}),
        ("Who may use it", {"fields": ["groups", "users"]}),
        ("How it runs", {"fields": ["read_only", "sends_outside", "warm", "pinned", "look_up"]}),
        ("Arguments", {"fields": ["input_schema"]}),
        (
            "Limits",
            {"fields": ["timeout_seconds", "result_cap", "calls_per_minute", "price_per_call"]},
        ),
        ("Where it comes from", {"fields": [*readonly_fields]}),
    ]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/try/", self.try_it),
            self.route("<int:pk>/try/<uuid:call_id>/", self.tried),
            *super().get_urls(),
        ]

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = HandMadeToolForm if _may_edit_endpoint(request, obj) else ToolForm
        return super().get_form(request, obj, change, **kwargs, form=form)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        first, *rest = super().get_fieldsets(request, obj)
        endpoint = ("Endpoint", {"fields": ["method", "url"]})
        return [first, endpoint, *rest] if _may_edit_endpoint(request, obj) else [first, *rest]

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        context["withheld_by"] = rules_withholding(self.access(request, context["original"].pk))
        return super().render_change_form(request, context, *args, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # Tools come from sources.

    @admin.display(description="binding")
    def how_it_runs(self, tool: Tool) -> str:
        return format_html("<pre>{}</pre>", indented(tool.binding))

    @admin.display(description="set by an admin")
    def overridden(self, tool: Tool) -> str:
        return ", ".join(map(label_of, tool.overrides)) or "Nothing that a sync could change."

    def save_model(self, request: HttpRequest, tool: Tool, form: Any, change: bool) -> None:
        """Save a tool's edited fields as admin overrides. The others keep following the source."""
        edited = set(form.changed_data) - {"groups", "users", "method", "url"}
        if values := {field: getattr(tool, field) for field in edited}:
            editing.override(Tool.objects.filter(pk=tool.pk), by=actor(request), **values)
        if "input_schema" in edited:
            saved = self.access(request, tool.pk)
            for rule in rules_withholding(saved):
                self.message_user(request, withholding_note(rule, [saved]), "warning")
        if {"method", "url"} & set(form.changed_data):
            method, url = form.cleaned_data["method"], form.cleaned_data["url"]
            for note in endpoints.move_endpoint(tool, method=method, url=url, by=actor(request)):
                self.message_user(request, note, "warning")

    def delete_model(self, request: HttpRequest, tool: Tool) -> None:
        editing.delete(Tool.objects.filter(pk=tool.pk))

    def delete_queryset(self, request: HttpRequest, tools: QuerySet[Tool]) -> None:
        editing.delete(tools)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """Save the form's changes to a tool's group and user grants, with history entries."""
        this = Tool.objects.filter(pk=form.instance.pk)
        for name in ("groups", "users"):
            before, after = set(getattr(form.instance, name).all()), set(form.cleaned_data[name])
            for holder in before ^ after:
                edit = editing.grant if holder in after else editing.revoke
                edit(this, holder=holder, by=actor(request))
                if holder not in after:
                    self.warn_of_group_grants(request, this, holder)
        super().save_related(request, form, formsets, change)

    def history_view(
        self, request: HttpRequest, object_id: str, extra_context: Any = None
    ) -> HttpResponse:
        tool = self.access(request, object_id if object_id.isdecimal() else None)
        versions = Paginator(tool.history.select_related("history_user"), 25)
        page = versions.get_page(request.GET.get("p"))
        context = {"original": tool, "page": page, "versions": versions_with_diffs(list(page))}
        return self.page(request, "tools/tool/history", title=f"History of {tool}", **context)

    def try_it(self, request: HttpRequest, pk: int) -> HttpResponse:
        tool, user = self.access(request, pk), actor(request)
        if "grant" in request.POST:
            require(self.has_change_permission(request))
            editing.grant(Tool.objects.filter(pk=pk), holder=user, by=user)
            return redirect(request.path)
        form = ArgumentsForm(request.POST or None, tool=tool)
        if form.is_valid():
            with self._reporting_over_limit(request):
                call = manual.try_tool(tool=tool, user=user, arguments=form.arguments())
                return redirect("admin:tools_tool_tried", pk, call.pk)
        return self._try_page(request, tool, form=form)

    def tried(self, request: HttpRequest, pk: int, call_id: UUID) -> HttpResponse:
        tool = self.access(request, pk)
        call = get_object_or_404(manual.tries_of(tool=tool, user=actor(request)), pk=call_id)
        if request.method == "POST":
            # Either way, the page then shows what became of the call.
            with self._reporting_over_limit(request), suppress(AlreadyDecided, InvalidEdit):
                manual.decide(call=call, approve="approve" in request.POST)
            return redirect(request.path)
        form = ArgumentsForm(None, tool=tool, last=call.written)
        shown = call.written if call.arguments is None else indented(call.arguments)
        context = {"call": call, "arguments": shown, "status": statuses_of([call])[call.pk]}
        return self._try_page(request, tool, form=form, **context)

    @contextmanager
    def _reporting_over_limit(self, request: HttpRequest) -> Iterator[None]:
        """Catch `OverLimit` in the block, and show it to the admin as an error message."""
        try:
            yield
        except OverLimit as error:
            self.message_user(request, f"Not run. {error}", "error")

    def _try_page(self, request: HttpRequest, tool: Tool, **context: Any) -> HttpResponse:
        context["permitted"] = permitted_tools(actor(request)).tools.get(tool.name)
        groups = list(actor(request).groups.values_list("pk", flat=True))
        context["withheld_by"] = [rule for rule in rules_withholding(tool) if rule.is_for(groups)]
        return self.page(request, "tools/tool/try", title=f"Try {tool}", original=tool, **context)


def _may_edit_endpoint(request: HttpRequest, tool: Tool | None) -> bool:
    """Whether the tool is hand-made and the viewer may edit its URL and method."""
    is_hand_made = tool is not None and endpoints.is_hand_made(tool)
    return is_hand_made and request.user.has_perms(IMPORT_RIGHTS)
