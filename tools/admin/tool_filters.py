"""The tool list's filters by HTTP method and by tag."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from tools.encryption import Undecryptable
from tools.importing.endpoints import METHODS
from tools.models import Source, Tool

HTTP_KINDS = ("http", "openapi")
OTHER = "Other"


def method_of(source_kind: str, binding: dict[str, Any]) -> str:
    """A tool's HTTP method. Empty if it has none, or its binding can't be decrypted."""
    is_known = source_kind in HTTP_KINDS and not isinstance(binding, Undecryptable)
    return str(binding.get("method", "POST")) if is_known else ""


class AnyOfFilter(admin.SimpleListFilter):
    """A list filter in which each click adds or removes a value. A row must match one of them."""

    parameter_name: str

    @property
    def chosen(self) -> set[str]:
        return set((self.value() or "").split(",")) - {""}

    def has_output(self) -> bool:
        """Whether to show the filter: it has choices, or is in use. Django ignores a hidden one."""
        return bool(self.lookup_choices or self.chosen)

    def choices(self, changelist: Any) -> Iterator[Any]:
        def link(values: set[str]) -> Any:
            return changelist.get_query_string(
                {self.parameter_name: ",".join(sorted(values)) or None}
            )

        yield {"selected": not self.chosen, "query_string": link(set()), "display": "All"}
        offered = [str(value) for value, _ in self.lookup_choices]
        for value in [*offered, *sorted(self.chosen.difference(offered))]:
            toggled = link(self.chosen ^ {value})
            yield {"selected": value in self.chosen, "query_string": toggled, "display": value}


class MethodFilter(AnyOfFilter):
    title = parameter_name = "method"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        has_methods = Source.objects.filter(kind__in=HTTP_KINDS).exists()
        return [(method, method) for method in (*METHODS, OTHER) if has_methods]

    def queryset(self, request: HttpRequest, tools: QuerySet[Tool]) -> QuerySet[Tool]:
        """Filter tools by the chosen HTTP methods, in Python since bindings are encrypted."""
        if not (chosen := self.chosen):
            return tools
        rows = tools.values_list("pk", "source__kind", "binding")
        methods = {pk: method_of(kind, binding) for pk, kind, binding in rows}
        ids = [pk for pk, m in methods.items() if (m if m in METHODS else OTHER) in chosen]
        return tools.filter(pk__in=ids)


class TagFilter(AnyOfFilter):
    title = parameter_name = "tag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        """List the tags of the chosen source, or of all sources."""
        tools = Tool.objects.exclude(tag="")
        if (source := request.GET.get("source__id__exact", "")).isdecimal():
            tools = tools.filter(source=int(source))
        return list(tools.order_by("tag").values_list("tag", "tag").distinct())

    def queryset(self, request: HttpRequest, tools: QuerySet[Tool]) -> QuerySet[Tool]:
        return tools.filter(tag__in=self.chosen) if self.chosen else tools
