"""The admin pages of sources: their list, their settings, and syncing one."""

from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.timesince import timesince
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from tools.admin.base import actor, badge, list_link, require
from tools.admin.credentials import CredentialInline
from tools.admin.diffs import versions_with_diffs
from tools.admin.source_adding import SourceAdding
from tools.credentials.addresses import store_keys, take_keys
from tools.db import storable
from tools.errors import SourceError
from tools.importing.sync import apply_settings, can_sync, sync_source
from tools.models import Rule, Source, SourceChange, Tool
from tools.registry.policies import withholding_note
from tools.sources import settings_form_of, traits_of
from tools.sources.openapi.forms import FILTERS

DIFFS_SHOWN = 5  # Of the latest change, on the source's own page.
DIFFS_A_PAGE = 50
GRANTING = ["trust_hints", "warm", "groups"]  # These grant and un-gate what the next sync brings.


class SourceAdmin(SourceAdding):
    list_display = ["name", "kind_name", "address", "tool_count", "last_sync"]
    search_fields = ["name"]
    autocomplete_fields = ["groups"]
    deleted_with = ("tools",)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/sync/", self.sync),
            self.route("<int:pk>/restore/", self.restore),
            self.route("<int:pk>/changes/<int:change_id>/", self.changes),
            *super().get_urls(),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Source]:
        sources = super().get_queryset(request).select_related("sync_state")
        held = Q(tools__held_because__gt="")
        return sources.annotate(
            tool_count=Count("tools"), held_count=Count("tools", filter=held)
        ).order_by("name")

    def get_search_results(self, request: HttpRequest, sources: Any, term: str) -> Any:
        """Filter sources by words in their name or URL, in Python since URLs are encrypted."""
        words, rows = term.lower().split(), Source.objects.values_list("pk", "name", "url")
        found = [pk for pk, *texts in rows if all(w in " ".join(texts).lower() for w in words)]
        return sources.filter(pk__in=found), False

    def has_change_permission(self, request: HttpRequest, source: Source | None = None) -> bool:
        if source and settings_form_of(source).superusers_only:
            return actor(request).is_superuser
        return super().has_change_permission(request, source)

    def get_fields(self, request: HttpRequest, source: Any = None) -> Any:
        if traits_of(source).installed:
            return ["notes", "groups"]
        form = settings_form_of(source)
        if self.has_change_permission(request, source):
            return [*form.base_fields, "notes", *GRANTING, "look_ups"]
        # The config may hold a command line, which is only for those who can change it.
        hidden = {"config", *form.declared_fields}
        return [*(name for name in form.base_fields if name not in hidden), "notes", *GRANTING]

    def get_readonly_fields(self, request: HttpRequest, source: Any = None) -> Any:
        return [] if request.user.has_perm("tools.change_tool") else GRANTING

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        return super().get_form(request, obj, change, **kwargs, form=settings_form_of(obj))

    def get_inlines(self, request: HttpRequest, source: Any) -> Any:
        return [] if traits_of(source).installed else [CredentialInline]

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> Any:
        kwargs = super().get_formset_kwargs(request, obj, inline, prefix)
        return kwargs | {"initial": [obj.suggested_credential]}

    def save_model(self, request: HttpRequest, source: Source, form: Any, change: bool) -> None:
        form.query_keys = take_keys(source)
        super().save_model(request, source, form, change)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """Save the credential's form, then add the keys from the URL's query to it."""
        super().save_related(request, form, formsets, change)
        store_keys(form.instance, form.query_keys)
        self._apply_settings(request, form.instance, set(form.changed_data))

    def _apply_settings(self, request: HttpRequest, source: Source, edited: set[str]) -> None:
        """Update a source's tools after its settings are edited, and warn of what awaits a sync."""
        filtered = bool(edited.intersection(FILTERS)) and not can_sync(source)
        if filtered or any(not getattr(source, name) for name in edited & {"trust_hints", "warm"}):
            report = apply_settings(source, filtered=filtered, by=actor(request))
            self.message_user(request, f"Tools of {source}: {report.summary}.")
        if edited.intersection([*FILTERS, "open_headers"]):
            when = "The filter and the open headers hold from the next sync."
            if not can_sync(source):
                when = "Import the file again to add tools or open headers. It was not kept."
            self.message_user(request, when, messages.WARNING)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        source = context["original"]
        context["can_sync"] = can_sync(source)
        if _may_see_tools(request):
            tools = list(source.tools.defer("overrides"))
            changes = list(source.changes.all())
            context |= {
                "held": [tool for tool in tools if tool.held_because and not tool.is_gone],
                "withholding": [
                    (r, n) for r in Rule.objects.all() if (n := withholding_note(r, tools))
                ],
                "changes": changes,
                "versions": list(
                    versions_with_diffs(_history_of(changes[0])[:DIFFS_SHOWN] if changes else [])
                ),
            }
        return super().render_change_form(request, context, *args, **kwargs)

    @method_decorator(sensitive_post_parameters())
    def change_view(self, *args: Any, **kwargs: Any) -> HttpResponse:
        return super().change_view(*args, **kwargs)

    def changes(self, request: HttpRequest, pk: int, change_id: int) -> HttpResponse:
        """Render the page for one import or sync, with its notes and each tool's diff."""
        source = self.access(request, pk)
        require(_may_see_tools(request))
        change = get_object_or_404(source.changes, pk=change_id)
        page = Paginator(_history_of(change), DIFFS_A_PAGE).get_page(request.GET.get("p"))
        context = {"change": change, "page": page, "versions": list(versions_with_diffs(page))}
        title = f"{source}: {change}"
        return self.page(request, "tools/source/changes", title=title, original=source, **context)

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

    @method_decorator(require_POST)
    def restore(self, request: HttpRequest, pk: int) -> HttpResponse:
        """Forget that the chosen tools were deleted, so that the next sync adds them again."""
        source = self.access(request, pk, change=True)
        require(request.user.has_perm("tools.change_tool"))
        names = [storable(name) for name in request.POST.getlist("name")]
        if source.deleted_tools.filter(name_at_source__in=names).delete()[0]:
            self.log_change(request, source, f"Restored {', '.join(names)}")
            self.message_user(request, "The next sync or import adds them as new tools.")
        return redirect("admin:tools_source_change", pk)

    @admin.display(description="kind", ordering="kind")
    def kind_name(self, source: Source) -> str:
        return traits_of(source).label

    def address(self, source: Source) -> str:
        return source.url or source.config.get("command", "")

    @admin.display(description="tools", ordering="tool_count")
    def tool_count(self, source: Any) -> str:
        link = list_link("tools_tool", f"{source.tool_count:,}", source__id__exact=source.pk)
        held = badge(f"{source.held_count:,} held for review", "warn") if source.held_count else ""
        return format_html("{} {}", link, held)

    def last_sync(self, source: Source) -> str | None:
        state = getattr(source, "sync_state", None)
        if state is None or state.running:
            return state and badge("Running", "warn")
        outcome = badge("Failed", "bad") if state.error else badge("OK", "good")
        ago = timesince(state.finished or state.started, depth=1)
        return format_html("{} {} ago<small>{}</small>", outcome, ago, Truncator(state).chars(140))


def _may_see_tools(request: HttpRequest) -> bool:
    return any(map(request.user.has_perm, ["tools.view_tool", "tools.change_tool"]))


def _history_of(change: SourceChange) -> Any:
    """The history rows of the tools that an import or sync edited, without those that it added."""
    rows = Tool.history.filter(source=change.source_id, history_date=change.created)
    return rows.filter(history_type="~").order_by("name")
