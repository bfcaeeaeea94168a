"""The admin's read-only pages for the call log."""

from typing import Any, cast

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.html import format_html

from tools.admin.base import BaseAdmin, badge, indented, require
from tools.calls.log import approval_of, as_csv, search
from tools.models import Call, Source
from tools.money import dollars

NOTHING = "-"
MOST_FOUND = 10_000
SHOWN = 120  # Characters of a call's arguments, in the list.
TONES = {"done": "good", "failed": "bad", "unknown": "bad", "invalid": "bad", "waiting": "warn"}


class SourceFilter(admin.SimpleListFilter):
    """Filters calls by source. Django's own filter would read the whole log to find the names."""

    title = parameter_name = "source"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in Source.objects.values_list("name", flat=True)]

    def queryset(self, request: HttpRequest, calls: QuerySet[Call]) -> QuerySet[Call]:
        return calls.filter(source_name=self.value()) if self.value() else calls


class SearchPaginator(Paginator):  # type: ignore[type-arg]
    """A paginator that stops counting at `MOST_FOUND` rows, to keep broad searches quick."""

    @cached_property
    def count(self) -> int:
        return cast(QuerySet[Call], self.object_list).order_by().values("pk")[:MOST_FOUND].count()


class CallAdmin(BaseAdmin[Call]):
    list_display = ["when", "who", "asked", "ending", "latency", "cost"]
    list_filter = ["created", "state", "channel", "read_only", SourceFilter]
    ordering = ["-created"]
    sortable_by = ["when"]
    actions = None
    search_fields = ["name"]  # Turns the box on. `search` does the work.
    search_help_text = (
        "Words or “a phrase” in arguments and results, an argument such as index=12, user:NAME, "
        "approver:NAME, tool:NAME or an id. "
        f"The newest {MOST_FOUND:,} matches are listed, and the export has all."
    )
    fieldsets = [
        (None, {"fields": ["when", "who", "name", "tool", "source_name", "outcome", "approval"]}),
        (
            "What ran",
            {"fields": ["reason", "ran_with", "before", "as_written", "answer", "latency", "cost"]},
        ),
        (
            "Where",
            {"fields": ["id", "through", "conversation", "turn", "parent", "rank"]},
        ),
    ]

    def get_urls(self) -> list[URLPattern]:
        return [self.route("export/", self.export), *super().get_urls()]

    def has_add_permission(self, request: HttpRequest, obj: Call | None = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[Call]:
        calls = (
            super()
            .get_queryset(request)
            .defer("written", "arguments", "result", "timeline", "effect")
        )
        return calls.prefetch_related("user", "workspace").annotate(
            opening=Left("written", SHOWN + 1)
        )

    def get_list_select_related(self, request: HttpRequest) -> list[str]:
        return []  # A join would be made for every row that a late page skips.

    def get_search_results(
        self, request: HttpRequest, calls: QuerySet[Call], text: str
    ) -> tuple[QuerySet[Call], bool]:
        return search(calls, text), False

    def get_paginator(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not request.GET.get("q"):
            return super().get_paginator(request, *args, **kwargs)
        return SearchPaginator(*args, **kwargs)

    def export(self, request: HttpRequest) -> Any:
        """Download as CSV every call that matches the list's current search and filters."""
        require(self.has_view_permission(request))
        try:
            calls = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters:
            return redirect("admin:tools_call_changelist")
        name = f"calls-{timezone.localdate()}.csv"
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingHttpResponse(as_csv(calls), "text/csv; charset=utf-8", headers=headers)

    @admin.display(ordering="created")
    def when(self, call: Call) -> str:
        return f"{timezone.localtime(call.created):%Y-%m-%d %H:%M:%S}"

    @admin.display(description="user")
    def who(self, call: Call) -> str:
        return format_html("{}<small>{}</small>", call.who, self.through(call))

    @admin.display(description="outcome")
    def ending(self, call: Call) -> str:
        return format_html("{}<small>{}</small>", self.outcome(call), approval_of(call))

    @admin.display(description="call")
    def asked(self, call: Any) -> str:
        # What a second person decided outlives its conversation, but not as the model wrote it.
        is_kept_apart = call.edited or (call.approver and not call.opening)
        shown = indented(call.arguments) if is_kept_apart else call.opening
        shown = shown if len(shown) <= SHOWN else f"{shown[:SHOWN]}…"
        return format_html("{}<small><code>{}</code></small>", call.name, shown)

    def through(self, call: Call) -> str:
        channel = call.get_channel_display()
        return f"{channel}: {call.workspace.name}" if call.workspace.name else channel

    def conversation(self, call: Call) -> str:
        return str(call.workspace.conversation_id or NOTHING)

    def outcome(self, call: Call) -> str:
        return badge(call.get_state_display(), TONES.get(call.state, ""))

    def approval(self, call: Call) -> str:
        return approval_of(call) or NOTHING

    def latency(self, call: Call) -> str:
        return NOTHING if call.milliseconds is None else f"{call.milliseconds:,.0f} ms"

    @admin.display(description="price")
    def cost(self, call: Call) -> str:
        return dollars(call.price) if call.price else NOTHING

    @admin.display(description="arguments")
    def ran_with(self, call: Call) -> str:
        return NOTHING if call.arguments is None else _verbatim(indented(call.arguments))

    @admin.display(description="earlier values")
    def before(self, call: Call) -> str:
        if not (call.effect and call.effect["before"]):
            return NOTHING
        return _verbatim(
            f"{call.effect['target'] or ''}\n{indented(call.effect['before'])}".strip()
        )

    @admin.display(description="as written")
    def as_written(self, call: Call) -> str:
        return _verbatim(call.written)

    @admin.display(description="result")
    def answer(self, call: Call) -> str:
        if call.result or call.state in Call.OPEN:
            return _verbatim(call.result)
        is_chat = call.workspace.conversation_id
        return "Erased with its conversation." if is_chat else "Erased, past retention."


def _verbatim(text: str) -> str:
    return format_html("<pre>{}</pre>", text) if text else NOTHING
