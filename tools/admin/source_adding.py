"""The pages that add a source: choose a kind, fill in its form, see the preview, import."""

import hashlib
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.views.decorators.debug import sensitive_post_parameters

from tools.admin.base import IMPORT_RIGHTS, BaseAdmin, actor, require
from tools.admin.diffs import diff
from tools.admin.source_forms import EndpointForm, ListingForm, ways_to_add
from tools.errors import SourceError
from tools.importing.preview import Plan
from tools.importing.sync import apply
from tools.models import Source

PREVIEWED = 1000  # Tools of each source.


class SourceAdding(BaseAdmin[Source]):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("add/<slug:way>/", self.connect), *super().get_urls()]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perms(IMPORT_RIGHTS)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        require(self.has_add_permission(request))
        ways = [(slug, way.title, way.about) for slug, way in ways_to_add(actor(request)).items()]
        return self.page(request, "tools/source/ways", title="Add a source", ways=ways)

    @method_decorator(sensitive_post_parameters())
    def connect(self, request: HttpRequest, way: str) -> HttpResponse:
        require(self.has_add_permission(request))
        if (chosen := ways_to_add(actor(request)).get(way)) is None:
            raise Http404
        form, plans = chosen.form(request), []
        try:
            if isinstance(form, EndpointForm) and form.is_valid():
                return redirect("admin:tools_tool_try_it", form.save().pk)
            if isinstance(form, ListingForm) and form.is_valid():
                plans = form.plans()
                if request.POST.get("import") == _digest(plans):
                    return self.import_plans(request, plans)
        except SourceError as error:
            form.add_error(None, str(error))
        except ValidationError as error:
            form.add_error(None, error)
        context = {
            "form": form,
            "previews": isinstance(form, ListingForm),
            **self.preview_context(request, plans),
        }
        return self.page(request, "tools/source/connect", title=f"Add: {chosen.title}", **context)

    def preview_context(self, request: HttpRequest, plans: list[Plan]) -> dict[str, Any]:
        return {
            "plans": [(plan, _rows(plan)) for plan in plans],
            "unstated": [tool for plan in plans for tool in plan.report.unstated_reads],
            "digest": _digest(plans),
            "previewed": PREVIEWED,
        }

    @transaction.atomic
    def import_plans(self, request: HttpRequest, plans: list[Plan]) -> HttpResponse:
        flag = "flag_unstated_reads" in request.POST
        reports = [apply(plan, by=actor(request), flag_unstated_reads=flag) for plan in plans]
        for plan, report in zip(plans, reports, strict=True):
            self.log_change(request, plan.source, f"Imported: {report.summary}")
            self.message_user(request, f"Imported {plan.source}: {report.summary}.")
        if len(plans) > 1:
            return redirect("admin:tools_source_changelist")
        return redirect("admin:tools_source_change", plans[0].source.pk)


def _digest(plans: list[Plan]) -> str:
    """Hash the previewed import plans, to detect a change between the preview and the import."""
    shown = [(plan.source.destination, sorted(map(repr, plan.listing.tools))) for plan in plans]
    return hashlib.sha256(ascii(shown).encode()).hexdigest()


def _rows(plan: Plan) -> list[tuple[Any, ...]]:
    changes = [change for change in plan.report.changes if change.action != "unchanged"]
    return [
        (change.tool, change.action, [diff(name, *pair) for name, pair in change.fields.items()])
        for change in changes[:PREVIEWED]
    ]
