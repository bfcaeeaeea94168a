"""The dashboard, a tool's figures and a call's timeline."""

from typing import Any
from uuid import UUID

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path

from assistant.admin import figures_plots as plots
from assistant.admin import figures_queries as queries
from assistant.models import Dashboard
from tools.models import Call, Tool
from tools.usage import CannotHide, field_usage, sample_of, set_hidden, timing_of
from tools.warming import why_not_warmed

PERIODS = {"7": 7, "30": 30, "90": 90}
CALLS_OF_ONE_TOOL = 500
TURNS_LISTED = 15


@admin.register(Dashboard)
class DashboardAdmin(admin.ModelAdmin[Dashboard]):
    def get_urls(self) -> list[URLPattern]:
        staff = self.admin_site.admin_view
        return [
            path("", staff(self.dashboard), name="assistant_dashboard_changelist"),
            path("tools/<int:pk>/", staff(self.tool), name="figures_tool"),
            path("calls/<uuid:pk>/", staff(self.call), name="figures_call"),
        ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Dashboard | None = None) -> bool:
        return False

    def dashboard(self, request: HttpRequest) -> HttpResponse:
        _require(request, "assistant.view_dashboard")
        period = queries.Period.last(PERIODS.get(request.GET.get("days", ""), 7))
        cut_at = queries.turns_cut_at(period)
        turns, warming = queries.turns_by_day(period, after=cut_at), queries.warming_by_day(period)
        tools, sampled = queries.busiest_tools(period)
        latest = queries.latest_turns(period).select_related("user")[:TURNS_LISTED]
        return self._page(
            request,
            "dashboard",
            title="Dashboard",
            periods=PERIODS.values(),
            days=len(period.days),
            cut_at=cut_at,
            turns=queries.total(turns),
            warming=queries.total(warming),
            plots=plots.daily_plots(period.days, turns, warming),
            tools=tools,
            sampled=sampled,
            most_tools=queries.MOST_TOOLS,
            widest=max((row.timing.window_p90 or 0 for row in tools), default=0),
            latest=plots.turn_bars(list(latest)),
            time_labels=plots.TIME_LABELS,
        )

    def tool(self, request: HttpRequest, pk: int) -> HttpResponse:
        _require(request, "tools.view_tool", "tools.change_tool")
        tool = get_object_or_404(Tool, pk=pk)
        if request.method == "POST":
            return self._hide_or_show(request, tool)
        calls = sample_of(tool.calls.all(), limit=CALLS_OF_ONE_TOOL)
        fields = field_usage(tool, calls)
        return self._page(
            request,
            "tool",
            title=f"Figures for {tool.name}",
            tool=tool,
            timing=timing_of(tool, calls),
            warming=queries.warming_by_tool(queries.Period.last(30), tool=tool).get(pk),
            not_warmed=why_not_warmed(tool),
            fields=fields,
            hidden_tokens=sum(field.input_tokens for field in fields if field.hidden),
        )

    def call(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        _require(request, "tools.view_call")
        call = get_object_or_404(Call, pk=pk)
        return self._page(request, "call", title=f"A call to {call.name}", call=call)

    def _hide_or_show(self, request: HttpRequest, tool: Tool) -> HttpResponse:
        _require(request, "tools.change_tool")
        hidden = "show" not in request.POST
        name = request.POST.get("hide" if hidden else "show", "")
        try:
            set_hidden(tool_id=tool.pk, name=name, hidden=hidden)
        except CannotHide as error:
            messages.error(request, str(error))
        else:
            now = "no longer sees" if hidden else "sees"
            messages.success(request, f"From the next message, the model {now} “{name}”.")
        return redirect("admin:figures_tool", tool.pk)

    def _page(self, request: HttpRequest, name: str, **context: Any) -> HttpResponse:
        context |= self.admin_site.each_context(request)
        return render(request, f"admin/figures/{name}.html", context)


def _require(request: HttpRequest, *any_of: str) -> None:
    if not any(map(request.user.has_perm, any_of)):
        raise PermissionDenied
