"""The playground, and the report of what selection did."""

import time
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_POST

from assistant.admin.base import PERIODS, ReportAdmin, days_asked
from assistant.admin.selection import queries
from assistant.models import SelectionFeedback
from selection.directory import directory_of
from selection.examples import add_examples
from selection.models import Playground, SelectionReport
from selection.ranking.cut import SIZE, cut
from selection.ranking.ranker import Utterance
from selection.selector import selector
from tools.admin.base import actor, require
from tools.db import storable
from tools.models import Assistant, Tool, User
from tools.permissions import permitted_tools
from tools.schemas.spec import estimate_tokens

ROWS = 30
# Reports of wrong tools quote what people wrote.
TO_SEE_REPORTS = ["assistant.view_message", "selection.add_example"]


class Trial(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput,
        error_messages={"invalid_choice": "No user has that name."},
    )
    assistant = forms.ModelChoiceField(
        Assistant.objects.filter(enabled=True), required=False, empty_label="None"
    )
    message = forms.CharField(widget=forms.Textarea(attrs={"rows": 3, "autofocus": True}))


@admin.register(Playground)
class PlaygroundAdmin(ReportAdmin):
    template = "selection/playground"

    def contents(self, request: HttpRequest) -> dict[str, Any]:
        form = Trial(request.POST or None, initial={"user": request.user.get_username()})
        ranked = self._ranked(actor(request), **form.cleaned_data) if form.is_valid() else {}
        return {"title": "Playground", "form": form, **ranked}

    def _ranked(
        self, viewer: User, user: User, assistant: Assistant | None, message: str
    ) -> dict[str, Any]:
        """Rank a user's tools for a message, and return the playground's template context.

        What was learned from a user's messages counts only when they are the viewer, since it hints
        at what they wrote.
        """
        permitted = permitted_tools(user, assistant.pk if assistant else None)
        if not permitted.tools:
            return {"permitted": permitted}
        learner, started = user.pk if user == viewer else None, time.monotonic()
        dialogue = [Utterance("user", message)]
        ranking, fallback = async_to_sync(selector.rank)(permitted, dialogue, user_id=learner)
        sent = cut(ranking, pinned=selector.snapshot.pinned(permitted))
        shown = ranking.among({*islice(ranking, ROWS), *sent})
        return {
            "permitted": permitted,
            "fallback": fallback,
            "without_lessons": learner is None,
            "milliseconds": (time.monotonic() - started) * 1000,
            "sent": sent,
            "tokens": sum(permitted.tools[name].tokens for name in sent),
            "directory_tokens": estimate_tokens(directory_of(permitted).text()),
            "best": max((ranked.score for ranked in shown), default=0),
            "rows": [(ranked, permitted.tools[ranked.name]) for ranked in shown],
        }


@admin.register(SelectionReport)
class SelectionReportAdmin(ReportAdmin):
    template = "selection/selectionreport"

    def get_urls(self) -> list[URLPattern]:
        handle = self.admin_site.admin_view(require_POST(self.handle_report))
        return [path("reports/<uuid:pk>/", handle, name="selection_report"), *super().get_urls()]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) or request.user.has_perms(TO_SEE_REPORTS)

    def contents(self, request: HttpRequest) -> dict[str, Any]:
        days = days_asked(request)
        since = timezone.now() - timedelta(days=days)
        calls = queries.calls(since=since)
        return {
            "title": "Selection report",
            "periods": PERIODS.values(),
            "days": days,
            "size": SIZE,
            "most_turns": queries.TURNS,
            "most_calls": queries.CALLS,
            "offers": queries.offers(since=since),
            "calls": calls,
            "tallest": max(bar.calls for bar in calls.bars),
            "reports": queries.reports()[: queries.REPORTS]
            if request.user.has_perms(TO_SEE_REPORTS)
            else None,
        }

    def handle_report(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        """Handle a report of wrong tools: save its message as a tool's example, or dismiss it."""
        require(request.user.has_perms(TO_SEE_REPORTS))
        back = redirect("admin:selection_selectionreport_changelist")
        if (report := queries.reports().filter(pk=pk).first()) is None:
            messages.info(request, "That report has been dealt with, or its author took it back.")
            return back
        if "dismiss" not in request.POST:
            name = storable(request.POST.get("tool", "")).strip()
            if (tool := Tool.objects.filter(name=name).first()) is None:
                messages.error(request, "Give the exact name of the tool that the request needed.")
                return back
            add_examples(requests=[(tool.pk, report.request)], conversation_id=report.conversation)
            messages.success(request, f"That request is now an example for {tool}.")
        SelectionFeedback.objects.filter(pk=pk).update(handled=True)
        return back
