"""The admin pages of tools and sources, extended with examples, embeddings and profiles."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from assistant.profiles import writer
from assistant.profiles.status import estimate_import, status_of
from selection.models import Example
from selection.refresh import with_embedding_state
from tools.admin import sources, tools
from tools.admin.allowances import AllowanceAdmin
from tools.admin.base import badge
from tools.admin.calls import CallAdmin
from tools.admin.fields import ProseField
from tools.admin.rules import RuleAdmin
from tools.importing.preview import Plan
from tools.models import Allowance, Call, Rule, Source, Tool

STATES = {"current": "good", "stale": "warn", "missing": "warn"}

admin.site.register(Allowance, AllowanceAdmin)
admin.site.register(Call, CallAdmin)
admin.site.register(Rule, RuleAdmin)


class EmbeddingFilter(admin.SimpleListFilter):
    title = parameter_name = "embedding"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state, state.capitalize()) for state in STATES]

    def queryset(self, request: HttpRequest, listed: QuerySet[Tool]) -> QuerySet[Tool]:
        if not self.value():
            return listed
        states = with_embedding_state(Tool.objects.filter(enabled=True))
        return listed.filter(pk__in=states.filter(embedding_state=self.value()).values("pk"))


class ExampleForm(forms.ModelForm[Example]):
    class Meta:
        field_classes = {"text": partial(ProseField, rows=1)}


class ExampleInline(admin.TabularInline[Example, Tool]):
    """Edits a tool's example requests on the tool's page, under the tool's permissions."""

    model = Example
    form = ExampleForm
    extra = 1
    verbose_name_plural = "Example requests, which help selection to find it"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("tools.change_tool")

    has_add_permission = has_delete_permission = has_change_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[Example]:
        return super().get_queryset(request).order_by("pk")


@admin.register(Tool)
class ToolAdminWithSelection(tools.ToolAdmin):
    list_display = [*tools.ToolAdmin.list_display, "embedded"]
    list_filter = [*tools.ToolAdmin.list_filter, EmbeddingFilter]
    inlines = [ExampleInline]

    def describe(self, shown: list[Tool]) -> None:
        super().describe(shown)
        enabled = Tool.objects.filter(pk__in=[tool.pk for tool in shown], enabled=True)
        states = dict(with_embedding_state(enabled).values_list("pk", "embedding_state"))
        for tool in shown:
            vars(tool)["embedding_state"] = states.get(tool.pk)

    @admin.display(description="embedding")
    def embedded(self, tool: Any) -> str | None:
        state = tool.embedding_state
        return badge(state.capitalize(), STATES[state]) if state else None


@admin.register(Source)
class SourceAdminWithSelection(sources.SourceAdmin):
    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Render a source's page with the progress of its tools' embeddings and profiles."""
        enabled = context["original"].tools.filter(enabled=True)
        embedded = with_embedding_state(enabled).filter(embedding_state="current").count()
        context |= {"enabled": enabled.count(), "embedded": embedded}
        context["status"] = status_of(context["original"])
        return super().render_change_form(request, context, *args, **kwargs)

    def preview_context(self, request: HttpRequest, plans: list[Plan]) -> dict[str, Any]:
        """Add the estimated cost of writing profiles to an import's preview page."""
        estimates = [estimate_import(plan.source, plan.report) for plan in plans]
        is_first = "profiles_asked" not in request.POST
        waits = is_first and any(writer.is_paused(plan.source) for plan in plans)
        return super().preview_context(request, plans) | {
            "profile_estimates": list(filter(None, estimates)),
            "skip_profiles": waits or "skip_profiles" in request.POST,
        }

    @transaction.atomic
    def import_plans(self, request: HttpRequest, plans: list[Plan]) -> HttpResponse:
        """Import the previewed tools, and save the admin's choice on writing their profiles.

        Both are one transaction, or Celery could start writing profiles that the admin had
        declined.
        """
        offered = any(estimate_import(plan.source, plan.report) for plan in plans)
        response = super().import_plans(request, plans)
        for plan in plans if offered else ():
            (writer.stop if "skip_profiles" in request.POST else writer.start)(plan.source)
        return response
