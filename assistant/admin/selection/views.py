"""The playground, and the report of what selection did."""

import time
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path
from django.utils import timezone
from django.views.decorators.http import require_POST

from assistant.admin.dashboard.views import PERIODS
from assistant.admin.selection import queries
from selection.examples import add_examples
from selection.models import Playground, SelectionReport
from selection.ranking.cut import SIZE, cut
from selection.ranking.ranker import Utterance
from selection.selector import selector
from tools.models import User
from tools.permissions import permitted_tools

ROWS = 30
# The list of misses quotes what people wrote.
TO_SEE_MISSES = ["assistant.view_message", "selection.add_example"]


class Page(admin.ModelAdmin[Any]):
    """One page in the place of a model's list."""

    def get_urls(self) -> list[URLPattern]:
        name = f"{self.opts.app_label}_{self.opts.model_name}_changelist"
        return [path("", self.admin_site.admin_view(self.changelist_view), name=name)]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        context = self.admin_site.each_context(request) | self.contents(request)
        return render(request, f"admin/selection/{self.opts.model_name}.html", context)

    def contents(self, request: HttpRequest) -> dict[str, Any]:
        raise NotImplementedError

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class Trial(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput,
        error_messages={"invalid_choice": "No user has that name."},
    )
    message = forms.CharField(widget=forms.Textarea(attrs={"rows": 3, "autofocus": True}))


@admin.register(Playground)
class PlaygroundAdmin(Page):
    def contents(self, request: HttpRequest) -> dict[str, Any]:
        form = Trial(request.POST or None, initial={"user": request.user.get_username()})
        ranked = self._ranked(**form.cleaned_data) if form.is_valid() else {}
        return {"title": "Playground", "form": form, **ranked}

    def _ranked(self, user: User, message: str) -> dict[str, Any]:
        permitted, started = permitted_tools(user), time.monotonic()
        if not permitted.tools:
            return {"permitted": permitted}
        ranking, fallback = async_to_sync(selector.rank)(permitted, [Utterance("user", message)])
        sent = cut(ranking, pinned=selector.snapshot.pinned(permitted))
        shown = ranking.among({*islice(ranking, ROWS), *sent})
        return {
            "permitted": permitted,
            "fallback": fallback,
            "milliseconds": (time.monotonic() - started) * 1000,
            "sent": sent,
            "tokens": sum(permitted.tools[name].tokens for name in sent),
            "best": max((ranked.score for ranked in shown), default=0),
            "rows": [(ranked, permitted.tools[ranked.name]) for ranked in shown],
        }


@admin.register(SelectionReport)
class SelectionReportAdmin(Page):
    def get_urls(self) -> list[URLPattern]:
        teach = self.admin_site.admin_view(require_POST(self.make_example))
        return [path("misses/<uuid:pk>/", teach, name="selection_miss"), *super().get_urls()]

    def contents(self, request: HttpRequest) -> dict[str, Any]:
        days = PERIODS.get(request.GET.get("days", ""), 7)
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
            "misses": queries.misses(since=since)
            if request.user.has_perms(TO_SEE_MISSES)
            else None,
        }

    def make_example(self, request: HttpRequest, pk: UUID) -> HttpResponse:
        if not request.user.has_perms(TO_SEE_MISSES):
            raise PermissionDenied
        call = get_object_or_404(queries.missed_calls(), pk=pk)
        if add_examples(
            requests=[(call.tool_id, call.request or "")], conversation_id=call.conversation_id
        ):
            messages.success(request, f"That request is now an example for {call.name}.")
        else:
            messages.info(request, "Nothing was added: the request is empty, or already there.")
        return redirect("admin:selection_selectionreport_changelist")
