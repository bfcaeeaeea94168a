"""The admin pages of users. Only superusers may give rights or act as someone else."""

import html
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.urls import URLPattern, reverse
from django.utils.decorators import method_decorator
from django.utils.html import format_html_join
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

from assistant.accounts import links
from assistant.accounts.submissions import Submission, record_submission
from assistant.accounts.users import add_user, check_name_is_free
from assistant.admin.people.rights import RightsField, groups_to_join, offered_rights
from assistant.admin.policy import use_of
from tools.admin.base import BaseAdmin, actor, answers, require
from tools.budgets import budgets_of
from tools.models import Rule, Tool, User
from tools.permissions import permitted_tools

RIGHTS = ["is_staff", "is_superuser", "user_permissions"]
ADMIN_FLAGS = dict.fromkeys(["is_active", "is_staff", "is_superuser"], True)
LAST_SUPERUSER = "must stay a superuser until there is another, or nobody could run this site."


class StaffFilter(admin.SimpleListFilter):
    title, parameter_name = "admin access", "staff"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Yes"), ("no", "No")]

    def queryset(self, request: HttpRequest, users: QuerySet[User]) -> QuerySet[User]:
        return users.filter(Q(admin_access=self.value() == "yes") if self.value() else Q())


class NewUserForm(forms.Form):
    name = forms.CharField(label="Username", help_text="Letters, digits and @ . + - _")

    def __init__(self, data: Any, *, by: User) -> None:
        super().__init__(data)
        self.fields["groups"] = forms.ModelMultipleChoiceField(
            groups_to_join(by), required=False, widget=forms.CheckboxSelectMultiple
        )


class GroupChoiceForm(forms.Form):
    def __init__(self, data: Any, *, by: User) -> None:
        super().__init__(data)
        self.fields["group"] = forms.ModelChoiceField(groups_to_join(by))


class UserForm(forms.ModelForm[User]):
    class Meta:
        help_texts = {
            "is_staff": "Lets them in without a group that has rights. "
            "It is ticked for you when you first give them rights below."
        }

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        if "username" in self.changed_data:
            check_name_is_free(name, but_for=self.instance)
        return name

    def clean(self) -> dict[str, Any] | None:
        stays_admin = all(self.cleaned_data.get(flag, True) for flag in ADMIN_FLAGS)
        if not stays_admin and _last_superusers([self.instance]):
            raise ValidationError(f"{self.instance} {LAST_SUPERUSER}")
        for name in ("is_superuser", "user_permissions"):
            is_new = name in self.changed_data and self.cleaned_data.get(name)
            if is_new and not self.initial.get(name):
                self.cleaned_data["is_staff"] = True  # Without it, these rights would do nothing.
        return super().clean()


@admin.register(User)
class UserAdmin(BaseAdmin[User]):
    form = UserForm
    list_display = ["username", "full_name", "in_groups", "is_active", "is_admin", "last_login"]
    list_filter = ["groups", "is_active", StaffFilter, "tools_enabled"]
    search_fields = ["username", "first_name", "last_name", "email"]
    ordering = ["username"]
    actions = ["join", "leave", "fresh_links"]
    autocomplete_fields = ["groups"]
    filter_horizontal = ["user_permissions"]
    deleted_with = ("conversation", "tokens")
    fieldsets = [
        (None, {"fields": ["username", "is_active", "groups"]}),
        ("Tools and spending", {"fields": ["preference", "usable_tools", "rules", "this_month"]}),
        ("Person", {"fields": ["first_name", "last_name", "email", "time_zone"]}),
        ("Signing in", {"fields": ["signs_in_with", "last_login", "date_joined"]}),
        ("Rights in this admin", {"fields": ["way_in", *RIGHTS]}),
    ]

    def get_urls(self) -> list[URLPattern]:
        return [self.route("<int:pk>/link/", self.link), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        is_staff = Exists(User.staff().filter(pk=OuterRef("pk")))
        users = super().get_queryset(request).annotate(admin_access=is_staff)
        return users.prefetch_related("groups")

    def get_readonly_fields(self, request: HttpRequest, user: User | None = None) -> list[str]:
        shown = ["preference", "usable_tools", "rules", "this_month", "signs_in_with"]
        return [
            *shown,
            "way_in",
            "last_login",
            "date_joined",
            *([] if actor(request).is_superuser else RIGHTS),
        ]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "user_permissions":
            kwargs |= {"queryset": offered_rights(request), "form_class": RightsField}
        elif db_field.name == "groups":
            kwargs["queryset"] = groups_to_join(actor(request))
            kwargs["error_messages"] = {"invalid_choice": "A group with rights takes a superuser."}
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def has_change_permission(self, request: HttpRequest, user: User | None = None) -> bool:
        return super().has_change_permission(request) and _may_edit(request, user)

    def has_delete_permission(self, request: HttpRequest, user: User | None = None) -> bool:
        return super().has_delete_permission(request) and _may_edit(request, user)

    def has_link_permission(self, request: HttpRequest) -> bool:
        """Whether the signed-in admin may make sign-in links, which only superusers may.

        Whoever holds a link can sign in as its user.
        """
        return actor(request).is_superuser

    def get_deleted_objects(self, users: Any, request: HttpRequest) -> Any:
        names, counts, forbidden, _ = super().get_deleted_objects(users, request)
        needed = [] if forbidden else _last_superusers(users)
        return names, counts, forbidden, [f"{user} {LAST_SUPERUSER}" for user in needed]

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        would_work = not links.why_no_link(context["original"])
        context["offers_link"] = would_work and self.has_link_permission(request)
        return super().render_change_form(request, context, *args, **kwargs)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        require(self.has_add_permission(request))
        form = NewUserForm(request.POST or None, by=actor(request))
        if form.is_valid():
            try:
                return self._add(request, **form.cleaned_data)
            except ValidationError as error:
                form.add_error("name", error.messages)
        return self.page(request, "tools/user/add", title="Add a user", form=form)

    @transaction.atomic
    def _add(self, request: HttpRequest, *, name: str, groups: Iterable[Group]) -> HttpResponse:
        submission = record_submission(request)
        if submission.is_repeat:
            user = get_object_or_404(User, username=User.normalize_username(name))
        else:
            user = add_user(name=name, groups=[group.name for group in groups])
            self.log_addition(request, user, [{"added": {}}])
        return self._show_links(request, [user], submission)

    @method_decorator(require_POST)
    @transaction.atomic
    def link(self, request: HttpRequest, pk: int) -> HttpResponse:
        require(self.has_link_permission(request))
        return self._show_links(request, [self.access(request, pk)], record_submission(request))

    @admin.action(permissions=["link"], description="Make fresh sign-in links")
    @transaction.atomic
    def fresh_links(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse:
        return self._show_links(request, users, record_submission(request))

    def _show_links(
        self, request: HttpRequest, users: Iterable[User], submission: Submission
    ) -> HttpResponse:
        """Create a sign-in link for each user and render the links.

        A reload shows the same ones.
        """
        site, shown = request.build_absolute_uri("/").rstrip("/"), []
        for user in users:
            secret, why_not = submission.secret(str(user.pk)), links.why_no_link(user)
            if not (why_not or submission.is_repeat):
                links.create_link(user=user, secret=secret)
                self.log_change(request, user, "Made a sign-in link.")
            elif not (why_not or links.holder_of(secret)):
                why_not = "The one made here has been used or replaced, or has expired."
            shown.append((user, "" if why_not else links.address_of(secret, site=site), why_not))
        context = {"links": shown, "hours": settings.TOOLCRIB_SIGN_IN_LINK_HOURS}
        return self.page(request, "tools/user/links", title="Sign-in link", **context)

    @admin.action(permissions=["change"], description="Add to a group…")
    def join(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        return self._move(request, users, "Add to", lambda group: group.user_set.add(*users))

    @admin.action(permissions=["change"], description="Remove from a group…")
    def leave(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        return self._move(request, users, "Remove from", lambda g: g.user_set.remove(*users))

    def _move(
        self, request: HttpRequest, users: QuerySet[User], verb: str, move: Callable[[Group], None]
    ) -> HttpResponse | None:
        require(all(_may_edit(request, user) for user in users))
        form = GroupChoiceForm(answers(request), by=actor(request))
        if not form.is_valid():
            return self.ask(request, users, form, f"{verb} a group")
        group = form.cleaned_data["group"]
        move(group)
        LogEntry.objects.log_actions(actor(request).pk, users, CHANGE, f"{verb} group {group}.")
        self.message_user(request, f"{group} now has {group.user_set.count():,} members.")
        return None

    def full_name(self, user: User) -> str:
        return user.get_full_name()

    @admin.display(description="groups")
    def in_groups(self, user: User) -> str:
        return ", ".join(sorted(group.name for group in user.groups.all()))

    @admin.display(description="admin access", boolean=True, ordering="admin_access")
    def is_admin(self, user: Any) -> bool:
        return bool(user.admin_access)

    @admin.display(description="admin access")
    def way_in(self, user: User) -> str:
        """Say whether the user can open the admin, and through which status or groups."""
        groups = user.groups.filter(permissions__isnull=False).distinct().order_by("name")
        ways = [*(["staff status"] if user.is_staff else []), *(f"group {g}" for g in groups)]
        return f"Yes, through {' and '.join(ways)}." if ways else "No."

    @admin.display(description="their own choice")
    def preference(self, user: User) -> str:
        chosen = {True: "Tools on", False: "Tools off", None: "None yet, so tools are on"}
        return chosen[user.tools_enabled]

    @admin.display(description="tools they can use")
    def usable_tools(self, user: User) -> str:
        return render_to_string("admin/tools/user/tools.html", _tools_by_grant(user))

    @admin.display(description="rules they are under")
    def rules(self, user: User) -> str:
        groups = [group.pk for group in user.groups.all()]
        rules = Rule.objects.select_related("approvers").prefetch_related("groups")
        lines = [
            (reverse("admin:tools_rule_change", args=[rule.pk]), rule, _demands(rule))
            for rule in rules
            if rule.is_for(groups)
        ]
        return format_html_join("", '<div><a href="{}">{}</a> {}</div>', lines) or "None."

    def this_month(self, user: User) -> str:
        budgets = sorted((b for b, _, _ in budgets_of(user.pk)), key=lambda b: b.group_id or 0)
        lines = [(f"Group {b.group}" if b.group_id else "Alone", use_of(b)) for b in budgets]
        return format_html_join("", "<div>{}: {}</div>", lines)

    def signs_in_with(self, user: User) -> str:
        if user.uses_single_sign_on:
            return "Single sign-on, which also sets the mapped groups."
        return "A password." if user.has_usable_password() else "A sign-in link. No password yet."


def _may_edit(request: HttpRequest, user: User | None) -> bool:
    """Whether the signed-in admin may edit this user. Only superusers may edit staff.

    Groups carry rights, so staff could otherwise give themselves more.
    """
    if user is None or actor(request).is_superuser:
        return True
    return not (user.is_superuser or user.has_admin_access)


def _last_superusers(users: Iterable[User]) -> list[User]:
    """The active superusers, if removing `users` would leave none. Otherwise an empty list."""
    superusers = list(User.objects.filter(**ADMIN_FLAGS))
    return superusers if set(superusers) <= set(users) else []


def _demands(rule: Rule) -> str:
    limits = rule.arguments and f"limits {', '.join(rule.arguments)}"
    approval = rule.approvers and f"needs approval from {rule.approvers}"
    return " and ".join(str(part) for part in (limits, approval) if part)


def _tools_by_grant(user: User) -> dict[str, Any]:
    """Build the template context that lists a user's tools by the grants that give them."""
    permitted = permitted_tools(user)
    grants = {f"group {group}": group.tools for group in user.groups.all()}
    granted = {
        why: set(tools.values_list("pk", flat=True))
        for why, tools in (grants | {"a direct grant": user.tools}).items()
    }
    by_reason = defaultdict(list)
    for tool in permitted.tools.values():
        by_reason[" and ".join(why for why, ids in granted.items() if tool.pk in ids)].append(tool)
    listed = reverse("admin:tools_tool_changelist")
    return {
        "person": user,
        "permitted": permitted,
        "withheld": len(set().union(*granted.values())) - len(permitted.tools),
        "reasons": [(why, len(tools), _links(listed, tools)) for why, tools in by_reason.items()],
    }


def _links(listed: str, tools: list[Tool]) -> str:
    """Render HTML links to these tools' admin pages.

    A template would take most of a second for 10,000.
    """
    anchors = (f'<a href="{listed}{tool.pk}/">{html.escape(tool.name)}</a>' for tool in tools)
    return mark_safe(", ".join(anchors))
