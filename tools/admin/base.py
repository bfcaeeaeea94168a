"""The base class and helpers of the admin's pages."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar, cast

from django import forms
from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.autocomplete import AutocompleteJsonView
from django.contrib.admin.widgets import RelatedFieldWidgetWrapper
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.crypto import salted_hmac
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.text import capfirst

from tools.models import User

M = TypeVar("M", bound=Model)

# Adding a source, or moving a tool to another URL, writes both sources and tools.
IMPORT_RIGHTS = ("tools.add_source", "tools.change_source", "tools.change_tool")


class StaleCheck(forms.BaseModelForm[Any]):
    """A model form mixin that refuses to save a row that changed after the page was opened.

    A form sends all its fields, so it would undo that change. The page sends `version_shown` back
    as `version_name`.
    """

    @property
    def version_name(self) -> str:
        return self.add_prefix("_version")

    @property
    def version_shown(self) -> str:
        return self.data.get(self.version_name) or self._stored_version()

    def clean(self) -> dict[str, Any] | None:
        is_stale = not self.instance._state.adding and self.version_shown != self._stored_version()
        # The second of two clicks on Save is stale too, but it changes nothing.
        if is_stale and self.has_changed():
            raise ValidationError(
                "This was changed after you opened the page, so nothing was saved. "
                "Open it again, and repeat your edit."
            )
        return super().clean()

    def _stored_version(self) -> str:
        values = {name: _comparable(value) for name, value in self.initial.items()}
        return salted_hmac("stale form", ascii(values), algorithm="sha256").hexdigest()


def _comparable(value: Any) -> Any:
    """Normalize a form's initial value for hashing: a list of rows becomes their sorted ids."""
    if isinstance(value, list) and all(isinstance(row, Model) for row in value):
        return sorted(row.pk for row in value)
    return value


class PickerView(AutocompleteJsonView):
    """The JSON view behind the admin's autocomplete fields."""

    def has_perm(self, request: HttpRequest, obj: object = None) -> bool:
        """Allow the search if the user may edit the form that has the field, or view its rows."""
        owner = self.source_field.model
        if self.admin_site and self.admin_site.is_registered(owner):
            pages = self.admin_site.get_model_admin(owner)
            may_edit = pages.has_change_permission(request) or pages.has_add_permission(request)
            if may_edit and self.source_field.name in pages.get_autocomplete_fields(request):
                return True
        return super().has_perm(request)


class BaseAdmin(admin.ModelAdmin[M]):
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER  # They would count every row, once for each filter.
    # Names of the relations whose rows a deletion takes along.
    deleted_with: tuple[str, ...] = ()

    def route(self, pattern: str, view: Callable[..., Any]) -> URLPattern:
        """Build the URL pattern for a staff-only view, which must check its own permission."""
        name = f"{self.opts.app_label}_{self.opts.model_name}_{view.__name__}"
        return path(pattern, self.admin_site.admin_view(view), name=name)

    def page(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        shared = self.admin_site.each_context(request) | {"opts": self.opts}
        return TemplateResponse(request, f"admin/{template}.html", shared | context)

    def access(self, request: HttpRequest, pk: object, *, change: bool = False) -> M:
        require((self.has_change_permission if change else self.has_view_permission)(request))
        return get_object_or_404(self.get_queryset(request), pk=pk)

    def ask(
        self, request: HttpRequest, rows: QuerySet[M], form: forms.Form, title: str
    ) -> HttpResponse:
        """Render a bulk action's follow-up form. Submitting it runs the action again."""
        kept = ("action", "select_across", ACTION_CHECKBOX_NAME)
        hidden = [(name, value) for name in kept for value in request.POST.getlist(name)]
        context = {"form": form, "hidden": hidden, "count": rows.count(), "sample": rows[:10]}
        return self.page(request, "ask", title=title, **context)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": capfirst(self.opts.verbose_name_plural)})

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Whether a list may be filtered by this lookup. Secret columns are always refused."""
        hidden = lookup.startswith(("password", "digest", "sealed"))
        return not hidden and super().lookup_allowed(lookup, value, request)

    def get_form(self, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(*args, **kwargs)
        return type(form.__name__, (StaleCheck, form), {})

    def get_formsets_with_inlines(self, *args: Any, **kwargs: Any) -> Any:
        for formset, inline in super().get_formsets_with_inlines(*args, **kwargs):
            formset.form = type(formset.form.__name__, (StaleCheck, formset.form), {})
            yield formset, inline

    def formfield_for_dbfield(self, *args: Any, **kwargs: Any) -> Any:
        """Build a form field without Django's add and edit pop-ups beside relations."""
        field = super().formfield_for_dbfield(*args, **kwargs)
        if field and isinstance(field.widget, RelatedFieldWidgetWrapper):
            field.widget = field.widget.widget
        return field

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Summarize a deletion for its confirmation page, counting related rows by model."""
        counts = Counter({str(self.opts.verbose_name_plural): len(objs)})
        for name in self.deleted_with:
            relation: Any = self.opts.get_field(name)
            rows = rows_naming(objs, relation)
            counts[str(relation.related_model._meta.verbose_name_plural)] = rows.count()
        forbidden = {str(obj) for obj in objs if not self.has_delete_permission(request, obj)}
        return [str(obj) for obj in objs], dict(+counts), forbidden, []


def rows_naming(objs: Any, relation: Any) -> QuerySet[Any]:
    """The rows that point at any of `objs` through a reverse relation."""
    rows: QuerySet[Any] = relation.related_model.objects.all()
    return rows.filter(**{f"{relation.field.name}__in": objs})


def require(allowed: bool) -> None:
    if not allowed:
        raise PermissionDenied


def actor(request: HttpRequest) -> User:
    """Return the request's signed-in user, typed as a `User`."""
    return cast(User, request.user)


def answers(request: HttpRequest) -> Any:
    """The submitted data of a bulk action's follow-up form, or None before it is submitted."""
    return request.POST if "answered" in request.POST else None


def list_link(model: str, label: object, **filters: object) -> str:
    url = reverse(f"admin:{model}_changelist")
    return format_html('<a href="{}?{}">{}</a>', url, urlencode(filters), label)  # type: ignore[arg-type]


def badge(label: str, tone: str = "") -> str:
    return format_html('<span class="badge {}">{}</span>', tone, label)


def indented(value: object) -> str:
    """Format a value as indented JSON, escaping the lone surrogates that no page can hold."""
    return (
        json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace").decode()
    )
