"""The list of tools: its columns, and what can be done to many at once."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db.models import Avg, Case, Count, FloatField, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Coalesce, Now
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.utils.html import format_html

from tools.admin.base import BaseAdmin, actor, answers, badge, list_link
from tools.admin.tool_filters import MethodFilter, TagFilter, method_of
from tools.models import Call, Tool, User
from tools.registry import editing

DAYS = 30
ERRORS = (Call.State.FAILED, Call.State.UNKNOWN, Call.State.INVALID)
FIGURES = {
    "calls": Count("*"),
    "errors": Avg(Case(When(state__in=ERRORS, then=1.0), default=0.0)),
    "latency": Avg("milliseconds"),
}


def _recent_calls() -> QuerySet[Call, Any]:
    return Call.objects.filter(created__gte=Now() - timedelta(days=DAYS)).values("tool")


def _sorted_by(figure: str) -> Any:
    """Build an ordering expression for tools' recent call count, error rate or latency."""
    own = _recent_calls().filter(tool=OuterRef("pk")).annotate(figure=FIGURES[figure])
    return Coalesce(Subquery(own.values("figure")), -1, output_field=FloatField())


class HolderForm(forms.Form):
    group = forms.ModelChoiceField(Group.objects.order_by("name"), required=False)
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput,
        required=False,
        label="Or one user",
        error_messages={"invalid_choice": "There is no user with that name."},
    )

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["group"]) == bool(self.cleaned_data["user"]):
            raise ValidationError("Choose either a group or a user.")


def _flag_action(name: str, description: str, **flags: bool) -> Callable[..., None]:
    def action(pages: "ToolList", request: HttpRequest, tools: QuerySet[Tool]) -> None:
        pages.report(request, editing.override(tools, by=actor(request), **flags))
        if flags.get("enabled") and (gone := tools.filter(enabled=False).count()):
            left = f"Left {gone:,} disabled, as their source no longer lists them."
            pages.message_user(request, left, messages.WARNING)

    action.__name__ = name
    return admin.action(action, permissions=["change"], description=description)


def _grant_action(change: Callable[..., int], description: str) -> Callable[..., Any]:
    def action(
        pages: "ToolList", request: HttpRequest, tools: QuerySet[Tool]
    ) -> HttpResponse | None:
        form = HolderForm(answers(request))
        if not form.is_valid():
            return pages.ask(request, tools, form, description.rstrip("…"))
        holder = form.cleaned_data["group"] or form.cleaned_data["user"]
        pages.report(request, change(tools, holder=holder, by=actor(request)))
        if change is editing.revoke:
            pages.warn_of_group_grants(request, tools, holder)
        return None

    action.__name__ = change.__name__
    return admin.action(action, permissions=["change"], description=description)


class ToolList(BaseAdmin[Tool]):
    list_display = ["tool", "source", "gate", "tokens", "call_count", "errors", "latency"]
    list_filter = [
        "source",
        MethodFilter,
        TagFilter,
        "groups",
        "enabled",
        "read_only",
        "sends_outside",
        "warm",
        "pinned",
    ]
    list_select_related = ["source"]
    search_fields = ["name", "description"]
    search_help_text = f"Searches names and descriptions. Figures cover the last {DAYS} days."
    actions = [
        _flag_action("enable", "Enable", enabled=True),
        _flag_action("disable", "Disable", enabled=False),
        _grant_action(editing.grant, "Grant to a group or user…"),
        _grant_action(editing.revoke, "Revoke from a group or user…"),
        _flag_action("ungate", "Mark read-only (runs without approval)", read_only=True),
        _flag_action("gate", "Require approval", read_only=False),
        _flag_action("flag", "Mark as sending data outside", sends_outside=True),
        "follow_source",
    ]

    @admin.action(permissions=["change"], description="Use the source's description and schema")
    def follow_source(self, request: HttpRequest, tools: QuerySet[Tool]) -> None:
        self.report(request, editing.follow_source(tools, by=actor(request)))

    def warn_of_group_grants(
        self, request: HttpRequest, tools: QuerySet[Tool], holder: Group | User
    ) -> None:
        """Warn the admin if a user whose tools were revoked still has them through a group."""
        if isinstance(holder, User) and (groups := holder.groups.filter(tools__in=tools)):
            names = ", ".join(sorted({group.name for group in groups}))
            why = f"The user {holder} still has access through {names}. Revoke it there."
            self.message_user(request, why, messages.WARNING)

    def report(self, request: HttpRequest, changed: int) -> None:
        self.message_user(request, f"Changed {changed:,} tool{pluralize(changed)}.")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        self.describe(list(listed.result_list))
        return listed

    def describe(self, tools: list[Tool]) -> None:
        """Attach call counts, error rates and latencies to a page of tools, in one query."""
        rows = _recent_calls().filter(tool__in=tools).annotate(**FIGURES)
        by_tool = {row["tool"]: row for row in rows}
        for tool in tools:
            vars(tool)["figures"] = by_tool.get(tool.pk, dict.fromkeys(FIGURES))

    @admin.display(ordering="name")
    def tool(self, tool: Tool) -> str:
        kind = " ".join(filter(None, [method_of(tool.source.kind, tool.binding), tool.tag]))
        about = " · ".join(filter(None, [kind, tool.description[:300]]))
        return format_html('{0}<small title="{1}">{1}</small>', tool.name, about)

    @admin.display(description="runs", ordering="read_only")
    def gate(self, tool: Tool) -> str:
        if tool.held_because and not tool.is_gone:
            return badge("Held for review", "warn")
        if not tool.enabled:
            return badge("Gone from source" if tool.is_gone else "Disabled")
        return badge("Read-only", "good") if tool.read_only else badge("On approval", "warn")

    def tokens(self, tool: Tool) -> str:
        return f"{tool.tokens:,}"

    @admin.display(description="calls", ordering=_sorted_by("calls"))
    def call_count(self, tool: Any) -> str | None:
        count = tool.figures["calls"]
        return count and list_link("tools_call", f"{count:,}", tool=tool.pk)

    @admin.display(ordering=_sorted_by("errors"))
    def errors(self, tool: Any) -> str | None:
        return None if (rate := tool.figures["errors"]) is None else f"{rate:.1%}"

    @admin.display(ordering=_sorted_by("latency"))
    def latency(self, tool: Any) -> str | None:
        return None if (mean := tool.figures["latency"]) is None else f"{mean:,.0f} ms"
