"""Which admin rights can be given, and who may put people in a group that has some."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group, Permission
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from tools.models import User

# Rights that the selection report checks. Their models have no page, so their own names say little.
REPORT_RIGHTS = {
    "view_message": "Can handle reported messages, 1 of 2: read them",
    "add_example": "Can handle reported messages, 2 of 2: add examples",
}


class RightsField(forms.ModelMultipleChoiceField[Permission]):
    def label_from_instance(self, right: Any) -> str:
        return REPORT_RIGHTS.get(right.codename) or str(right.name)


def offered_rights(request: HttpRequest) -> QuerySet[Permission]:
    """The permissions that a superuser can give: those that a page checks or someone holds."""
    useful = Q(codename__in=REPORT_RIGHTS)
    for model, pages in admin.site._registry.items():
        verbs = ("view", "add", "change", "delete")
        names = [
            f"{verb}_{model._meta.model_name}"
            for verb in verbs
            if getattr(pages, f"has_{verb}_permission")(request)
        ]
        useful |= Q(content_type__app_label=model._meta.app_label, codename__in=names)
    for holders in (Group.permissions.through, User.user_permissions.through):
        useful |= Q(pk__in=holders.objects.values("permission"))
    return Permission.objects.filter(useful)


def groups_to_join(viewer: User) -> QuerySet[Group]:
    """The groups that this admin may add people to. Only superusers get those with rights."""
    groups = Group.objects.order_by("name")
    return groups if viewer.is_superuser else groups.filter(permissions=None)
