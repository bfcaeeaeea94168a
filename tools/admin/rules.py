"""The admin pages of rules, which also show the tools that a rule withholds or only half limits."""

from collections import defaultdict
from functools import partial
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern
from django.utils.crypto import salted_hmac
from django.utils.decorators import method_decorator
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.views.decorators.http import require_POST

from tools.admin.base import actor, badge, require
from tools.admin.fields import JSONTextField
from tools.admin.policies import PEOPLE_FIELDS, TOOL_FIELDS, NamesField, PolicyAdmin, PolicyForm
from tools.models import Rule, Tool, User
from tools.registry import editing
from tools.registry.policies import (
    check_exempt,
    check_spelling,
    covered_tools,
    missing_names,
    unknown_arguments,
)

NAMES_SHOWN = 20


class RuleForm(PolicyForm[Rule]):
    exempt = NamesField(required=False, help_text=Rule._meta.get_field("exempt").help_text)

    class Meta:
        field_classes = {"arguments": partial(JSONTextField, rows=6)}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["exempt"] = "\n".join(self.instance.exempt)

    def clean_exempt(self) -> list[str]:
        names: list[str] = self.cleaned_data["exempt"]
        check_exempt(names)
        return names

    def clean_arguments(self) -> Any:
        limits = self.cleaned_data["arguments"]
        return {} if limits is None else limits

    def clean(self) -> dict[str, Any]:
        data = super().clean()
        if data.get("tools") == [] and not data.get("all_tools"):
            self.add_error("sources", "Choose sources or tools, or the rule covers nothing.")
        if "groups" in data and not data["groups"] and not data.get("everyone"):
            raise ValidationError({"groups": "Choose groups or everyone, or it binds nobody."})
        if not self.errors and isinstance(data["arguments"], dict):
            edited = Rule(**{name: data[name] for name in ("tools", "all_tools", "arguments")})
            try:
                check_spelling(edited, kept=self.instance.arguments)
            except ValidationError as error:
                self.add_error("arguments", error)
        self.instance.exempted_by_upgrade = False
        return data


class RuleAdmin(PolicyAdmin[Rule]):
    form = RuleForm
    list_display = ["name", "which_tools", "for_whom", "limited_arguments", "approvers"]
    list_select_related = ["approvers"]
    fieldsets = [
        (None, {"fields": ["name"]}),
        ("For calls to", {"fields": TOOL_FIELDS}),
        ("Made by", {"fields": PEOPLE_FIELDS}),
        ("Require", {"fields": ["arguments", "exempt", "approvers"]}),
    ]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("<int:pk>/revoke/", self.revoke),
            self.route("<int:pk>/exempt/", self.exempt),
            *super().get_urls(),
        ]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        for rule, names in missing_names(listed.result_list).items():
            vars(rule)["missing"] = ", ".join(names)
        return listed

    @admin.display(description="tools")
    def which_tools(self, rule: Any) -> str:
        warning = rule.missing and badge(f"Missing: {Truncator(rule.missing).chars(40)}", "warn")
        return format_html("{} {}", super().which_tools(rule), warning)

    def limited_arguments(self, rule: Rule) -> str:
        withheld = sum(map(rule.withholds, covered_tools(rule))) if rule.arguments else 0
        warnings = [f"Withholds {withheld:,} tool{pluralize(withheld)}"] if withheld else []
        if rule.exempted_by_upgrade:
            warnings.append(f"The upgrade exempted {len(rule.exempt):,}")
        badges = format_html_join(" ", "{}", ([badge(text, "warn")] for text in warnings))
        return format_html("{} {}", ", ".join(rule.arguments), badges)

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if context["original"]:  # Read again, since a refused form has changed that copy.
            rule = self.access(request, context["original"].pk)
            context |= _warnings_context(rule) | {"missing": missing_names([rule])[rule]}
            approvers = User.objects.filter(is_active=True, groups=rule.approvers_id or 0)
            context |= {"stored": rule, "approvers": list(approvers[:2])}
        return super().render_change_form(request, context, *args, **kwargs)

    def response_add(self, request: HttpRequest, obj: Rule, *args: Any, **kwargs: Any) -> Any:
        response = super().response_add(request, obj, *args, **kwargs)
        return self._redirect_if_warnings(request, obj) or response

    def response_change(self, request: HttpRequest, obj: Rule) -> Any:
        response = super().response_change(request, obj)
        return self._redirect_if_warnings(request, obj) or response

    def _redirect_if_warnings(self, request: HttpRequest, rule: Rule) -> HttpResponse | None:
        """Return a redirect back to a saved rule's page if that shows warnings, or else None."""
        found = _warnings_context(rule)
        if "_save" in request.POST and any(found[k] for k in ("escaping", "withheld", "unknown")):
            return redirect("admin:tools_rule_change", rule.pk)
        return None

    @method_decorator(require_POST)
    @transaction.atomic
    def exempt(self, request: HttpRequest, pk: int) -> HttpResponse:
        """Add the ticked tools to the rule's exemptions, so that it no longer blocks them."""
        editing.lock_registry()
        rule, ticked = self.access(request, pk, change=True), request.POST.getlist("tool")
        tools = [t for t in covered_tools(rule) if str(t.pk) in ticked and rule.withholds(t)]
        if names := [tool.name for tool in tools]:
            rule.exempt += names
            rule.save(update_fields=["exempt"])
            self.log_change(request, rule, f"Exempted {', '.join(names)}")
        self.message_user(request, f"Exempted {len(names):,} tool{pluralize(names)}.")
        return redirect("admin:tools_rule_change", pk)

    @method_decorator(require_POST)
    @transaction.atomic
    def revoke(self, request: HttpRequest, pk: int) -> HttpResponse:
        """Revoke from the rule's groups the tools that lack some of the arguments it limits."""
        require(request.user.has_perm("tools.change_tool"))
        rule = self.access(request, pk)
        found = _warnings_context(rule)
        if found["revocable"] and request.POST.get("shown") != found["shown"]:
            changed = "The list changed after you opened the page, so nothing was revoked."
            self.message_user(request, f"{changed} Look at it again.", "error")
        elif count := len(found["revocable"]):
            tools = Tool.objects.filter(pk__in=found["revocable"])
            for group in found["groups"]:
                editing.revoke(tools, holder=group, by=actor(request))
            self.message_user(request, f"Revoked {count:,} tool{pluralize(count)}.")
        return redirect("admin:tools_rule_change", pk)


def _warnings_context(rule: Rule) -> dict[str, Any]:
    """Build the template context for a rule's warnings on tools that lack its arguments."""
    covered = covered_tools(rule) if rule.arguments else []
    lacking = {tool: names for tool in covered if (names := rule.lacked_by(tool))}
    withheld = {tool: names for tool, names in lacking.items() if rule.withholds(tool)}
    unbound = {t: n for t, n in lacking.items() if t not in withheld and t.name not in rule.exempt}
    ids = [tool.pk for tool in unbound]
    groups = Group.objects.all() if rule.everyone else rule.groups.all()
    grants = Tool.groups.through.objects.filter(tool__in=ids, group__in=groups)
    revocable = set(grants.values_list("tool_id", flat=True))
    holders = list(groups.filter(pk__in=grants.values("group")).order_by("name"))
    other_ways = _other_grants(rule, groups, ids) if ids else {}
    held = revocable.union(*(tools for tools, _ in other_ways.values()))
    shown = ascii([sorted(revocable), [group.pk for group in holders]])
    return {
        "withheld": list(withheld.items()),
        "unknown": unknown_arguments(rule, covered),
        "escaping": [(tool, lacks) for tool, lacks in unbound.items() if tool.pk in held],
        "revocable": revocable,
        "groups": holders,
        "shown": salted_hmac(__name__, shown, algorithm="sha256").hexdigest(),
        "other_ways": [
            (way, len(tools), people[:NAMES_SHOWN], len(people[NAMES_SHOWN:]))
            for way, (tools, people) in other_ways.items()
        ],
    }


def _other_grants(
    rule: Rule, groups: QuerySet[Group], ids: list[int]
) -> dict[str, tuple[set[int], list[str]]]:
    """Find the other groups and direct grants that give these tools to people under the rule.

    Maps a label for each to its tools' ids and its users' names.
    """
    bound = User.objects.filter(is_active=True)
    bound = bound if rule.everyone else bound.filter(groups__in=groups).distinct()
    ways = {}
    others = Group.objects.exclude(pk__in=groups).filter(user__in=bound)
    for group in others.distinct().order_by("name"):
        if tools := set(group.tools.filter(pk__in=ids).values_list("pk", flat=True)):
            members = group.user_set.filter(pk__in=bound).values_list("username", flat=True)
            ways[f"the group {group}"] = tools, sorted(members)
    direct = defaultdict(set)
    grants = Tool.users.through.objects.filter(tool__in=ids, user__in=bound)
    for name, tool_id in grants.values_list("user__username", "tool_id"):
        direct[name].add(tool_id)
    if direct:
        ways["direct grants"] = set().union(*direct.values()), sorted(direct)
    return ways
