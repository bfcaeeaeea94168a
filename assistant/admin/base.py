"""Base classes for admin entries that are not a list of rows."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path

from tools.admin.base import BaseAdmin, require

PERIODS = {"7": 7, "30": 30, "90": 90}


class SingleRowAdmin(BaseAdmin[Any]):
    """An admin entry for a model with one row at most. It opens that row's form at once."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return self.model.objects.first() or self.model()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_permission(request))
        opts = self.opts
        return redirect(f"admin:{opts.app_label}_{opts.model_name}_change", self.model().pk)


class ReportAdmin(BaseAdmin[Any]):
    """An admin entry that shows one read-only page, by rendering `template` with `contents`."""

    template: str

    def contents(self, request: HttpRequest) -> dict[str, Any]:
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        name = f"{self.opts.app_label}_{self.opts.model_name}_changelist"
        return [path("", self.admin_site.admin_view(self.changelist_view), name=name)]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_permission(request))
        return self.page(request, self.template, **self.contents(request))

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_add_permission


def days_asked(request: HttpRequest) -> int:
    """How many days a report should cover: the `days` in its URL, or else a week."""
    return PERIODS.get(request.GET.get("days", ""), 7)
