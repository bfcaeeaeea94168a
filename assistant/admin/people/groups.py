from importlib import import_module
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group
from django.contrib.postgres.aggregates import StringAgg
from django.db.models import Count, Func, OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django.utils.html import format_html_join

from assistant.accounts.claims import mapped_names
from assistant.admin.people.rights import RightsField, offered_rights
from assistant.admin.policy import use_of
from tools.admin.base import BaseAdmin, actor, list_link, rows_naming
from tools.models import Budget, Rule, Tool, User

SHOWN = ["members", "granted", "this_month"]
LINK_LABELS = {User: "memberships (the people stay)", Tool: "grants of tools (the tools stay)"}

# These libraries' own pages would let staff give themselves rights, or attach a way of signing in
# to anyone. Importing their modules registers them, once, so that they can be taken out.
for _library in ("django.contrib.auth", "allauth.account", "allauth.socialaccount"):
    import_module(f"{_library}.admin")
for _model in list(admin.site._registry):
    if _model._meta.app_label in ("auth", "account", "socialaccount"):
        admin.site.unregister(_model)


@admin.register(Group)
class GroupAdmin(BaseAdmin[Group]):
    list_display = ["name", "members", "tool_count"]
    search_fields = ["name"]
    ordering = ["name"]
    filter_horizontal = ["permissions"]
    deleted_with = ("budget",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        totals = {
            "user_total": _count_in(User.groups.through),
            "tool_total": _count_in(Tool.groups.through),
        }
        return super().get_queryset(request).annotate(**totals)

    def get_fieldsets(self, request: HttpRequest, group: Group | None = None) -> Any:
        rights = {
            "fields": ["permissions"],
            "description": "With any right, its members can open the admin.",
        }
        main: dict[str, Any] = {"fields": ["name", *SHOWN] if group else ["name"]}
        if group and group.name in mapped_names():
            main["description"] = "Single sign-on decides its members, and knows it by this name."
        return [
            (None, main),
            *([("Rights in this admin", rights)] if actor(request).is_superuser else []),
        ]

    def get_readonly_fields(self, request: HttpRequest, group: Group | None = None) -> list[str]:
        is_mapped = group and group.name in mapped_names()
        return [*SHOWN, *(["name"] if is_mapped else [])]

    def get_deleted_objects(self, groups: Any, request: HttpRequest) -> Any:
        """List what deleting the groups affects, with counts of their members, grants and rules."""
        names, counts, forbidden, protected = super().get_deleted_objects(groups, request)
        for relation in Group._meta.related_objects:
            if relation.many_to_many and relation.field.editable:
                model: Any = relation.related_model
                rows = rows_naming(groups, relation)
                usual = f"mentions in {model._meta.verbose_name_plural}"
                counts[LINK_LABELS.get(model, usual)] = rows.distinct().count()
        if rules := Rule.objects.filter(approvers__in=groups).select_related("approvers"):
            protected = [
                f"The rule {rule}, whose approvers are {rule.approvers}. "
                "Give it other approvers first, or delete it."
                for rule in rules
            ]
        return names, {label: n for label, n in counts.items() if n}, forbidden, protected

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        rights = {"queryset": offered_rights(request), "form_class": RightsField}
        return super().formfield_for_manytomany(db_field, request, **rights)

    def has_change_permission(self, request: HttpRequest, group: Group | None = None) -> bool:
        return super().has_change_permission(request) and _may_edit(request, group)

    def has_delete_permission(self, request: HttpRequest, group: Group | None = None) -> bool:
        return super().has_delete_permission(request) and _may_edit(request, group)

    def members(self, group: Any) -> str:
        return list_link("tools_user", f"{group.user_total:,}", groups__id__exact=group.pk)

    def this_month(self, group: Group) -> str:
        return use_of(Budget.objects.filter(group=group).first() or Budget(group=group))

    @admin.display(description="tools")
    def tool_count(self, group: Any) -> str:
        return list_link("tools_tool", f"{group.tool_total:,}", groups__id__exact=group.pk)

    @admin.display(description="tools")
    def granted(self, group: Group) -> str:
        sources = group.tools.values_list("source__name").annotate(
            names=StringAgg("name", ", ", order_by="name"), count=Count("pk")
        )
        rows = format_html_join(
            "",
            "<details><summary>{0} ({2})</summary>{1}</details>",
            sources.order_by("source__name"),
        )
        return rows or "None yet."


def _count_in(link: Any) -> Subquery:
    """A subquery that counts each group's rows in a many-to-many table.

    Two joins would multiply members by tools.
    """
    rows = link.objects.filter(group=OuterRef("pk"))
    return Subquery(rows.values(total=Func("pk", function="COUNT")))


def _may_edit(request: HttpRequest, group: Group | None) -> bool:
    """Whether the signed-in admin may edit this group. One with permissions needs a superuser.

    Otherwise staff could rename it to a group that single sign-on fills.
    """
    return group is None or actor(request).is_superuser or not group.permissions.exists()
