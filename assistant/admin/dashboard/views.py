"""The dashboard, and one tool's figures."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path

from assistant.admin.base import PERIODS, ReportAdmin, days_asked
from assistant.admin.dashboard import plots, queries
from assistant.models import Dashboard
from tools.admin.base import require
from tools.hidden_fields import CannotHide, field_usage, set_hidden
from tools.models import Tool
from tools.warming.recordings import sample_of, timing_of
from tools.warming.warmer import why_not_warmed

CALLS_OF_ONE_TOOL = 500
TURNS_LISTED = 15


@admin.register(Dashboard)
class DashboardAdmin(ReportAdmin):
    template = "figures/dashboard"

    def get_urls(self) -> list[URLPattern]:
        tool = self.admin_site.admin_view(self.tool)
        return [*super().get_urls(), path("tools/<int:pk>/", tool, name="figures_tool")]

    def contents(self, request: HttpRequest) -> dict[str, Any]:
        period = queries.Period.last(days_asked(request))
        cut_at = queries.turns_cut_at(period)
        turns, warming = queries.turns_by_day(period, after=cut_at), queries.warming_by_day(period)
        tools, sampled = queries.busiest_tools(period)
        latest = queries.with_usernames(queries.latest_turns(period))[:TURNS_LISTED]
        return {
            "title": "Dashboard",
            "periods": PERIODS.values(),
            "days": len(period.days),
            "cut_at": cut_at,
            "turns": queries.total(turns),
            "warming": queries.total(warming),
            "plots": plots.daily_plots(period.days, turns, warming),
            "tools": tools,
            "sampled": sampled,
            "most_tools": queries.MOST_TOOLS,
            "widest": max((row.timing.window_p90 or 0 for row in tools), default=0),
            "latest": plots.turn_bars(list(latest)),
            "time_labels": plots.TIME_LABELS,
        }

    def tool(self, request: HttpRequest, pk: int) -> HttpResponse:
        require(
            request.user.has_perm("tools.view_tool") or request.user.has_perm("tools.change_tool")
        )
        tool = get_object_or_404(Tool, pk=pk)
        if request.method == "POST":
            return self._hide_or_show(request, tool)
        calls = sample_of(tool.calls.all(), limit=CALLS_OF_ONE_TOOL)
        recorded = [call for call in calls if call.timeline]
        fields = field_usage(tool, recorded)
        return self.page(
            request,
            "figures/tool",
            title=f"Figures for {tool.name}",
            tool=tool,
            timing=timing_of(tool, calls),
            warming=queries.warming_by_tool(queries.Period.last(30), tool=tool).get(pk),
            not_warmed=why_not_warmed(tool),
            fields=fields,
            recorded=len(recorded),
            hidden_tokens=sum(field.input_tokens for field in fields if field.hidden),
        )

    def _hide_or_show(self, request: HttpRequest, tool: Tool) -> HttpResponse:
        require(request.user.has_perm("tools.change_tool"))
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
