from decimal import Decimal
from typing import Any

from django import template

from assistant.admin.dashboard import plots
from tools.models import Call
from tools.warming.audit import Audit, tool_of
from tools.warming.recordings import Recording

register = template.Library()

PAGE_BUDGET = 300_000  # Characters parsed: every prefix of a call of 400 tokens.
PAGE_SECONDS = 1


@register.filter
def figure(value: float | Decimal | str | None, unit: str = "") -> str:
    """Format a number with its unit for the dashboard, or give a dash if it is missing."""
    return "–" if value is None or value == "" else plots.number(float(value), unit)


@register.inclusion_tag("admin/figures/timeline.html")
def call_timeline(call: Call) -> dict[str, Any]:
    recording, tool = Recording.of_call(call), tool_of(call)
    if tool is None or not recording.text or not recording.ends:
        return {"tool": tool}
    audit = Audit(recording, tool, budget=PAGE_BUDGET, seconds=PAGE_SECONDS)
    return {"tool": tool, "audit": audit, "timeline": plots.Timeline(audit)}
