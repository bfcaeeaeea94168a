"""The sections `assistants`, `rules`, `allowances`, `budgets` and `system_prompt`."""

from typing import Any

from django.contrib.auth.models import Group

from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.people import People, names_of
from assistant.configuration.rows import save_changes, set_members
from assistant.configuration.schema import (
    AllowanceEntry,
    AssistantEntry,
    BudgetEntry,
    RuleEntry,
    export_entry,
)
from assistant.models import ConnectedModel, SystemPrompt
from assistant.providers.environment import environment_models
from tools.calls import allowances
from tools.models import Allowance, Assistant, Budget, Call, DeletedTool, Rule, Tool
from tools.registry.policies import (
    check_exempt,
    check_spelling,
    check_tool_names,
    missing_names,
    warnings_about,
)
from tools.text import some_of

_LAPSED = (
    "{} these, as they have changed since: {}. Add any that are safe again in the admin, and take "
    "the others out of the file."
)
_STAYING = (
    "The rule {} also keeps these, which took over from names in the file: {}. Add them to the "
    "file, or take them out in the admin."
)


def export_assistants() -> list[dict[str, Any]]:
    rows = Assistant.objects.prefetch_related("groups")
    return [export_entry(AssistantEntry, row, **_scope(row)) for row in rows]


def export_rules() -> list[dict[str, Any]]:
    return [
        export_entry(RuleEntry, row, approvers=row.approvers and row.approvers.name, **_scope(row))
        for row in Rule.objects.select_related("approvers").prefetch_related("groups")
    ]


def export_missing() -> list[str]:
    """The names of tools, sources and models that rules or assistants use but the site lacks."""
    assistants = Assistant.objects.all()
    tools = missing_names([row for row in (*assistants, *Rule.objects.all()) if not row.all_tools])
    models = {row.model for row in assistants} - {"", *_model_names()}
    exempt = {name for rule in Rule.objects.all() for name in rule.exempt}
    gone = [tool.name for tool in Tool.objects.filter(name__in=exempt) if tool.is_gone]
    return sorted(models.union(gone, *tools.values()))


def export_allowances() -> list[dict[str, Any]]:
    return [
        export_entry(
            AllowanceEntry,
            row,
            tools=[tool.name for tool in row.tools.all()],
            groups=None if row.everyone else names_of(row.groups.all()),
        )
        for row in Allowance.objects.filter(workspace=None).prefetch_related("tools", "groups")
    ]


def export_budgets() -> list[dict[str, Any]]:
    rows = Budget.objects.select_related("user", "group").order_by("group__name", "user__username")
    return [
        export_entry(
            BudgetEntry, b, group=b.group and b.group.name, user=b.user and b.user.username
        )
        for b in rows
    ]


def export_system_prompt() -> str | None:
    return SystemPrompt.objects.values_list("text", flat=True).first()


def apply_assistant(entry: AssistantEntry, people: People, *, missing: list[str]) -> None:
    row = Assistant.objects.filter(name=entry.name).first() or Assistant()
    if entry.model not in ("", row.model, *missing, *(known := _model_names())):
        raise Mistake(f"There is no model {entry.model}.{suggestion(entry.model, known)}", "model")
    _save(row, entry, people.groups(entry.groups, create=True), missing)


def apply_rule(
    entry: RuleEntry, people: People, *, missing: list[str], created: set[str]
) -> list[str]:
    """Store a rule. Returns a note for each way in which it stays stricter than the file."""
    row = Rule.objects.filter(name=entry.name).first() or Rule()
    groups = people.groups(entry.groups, create=False)
    with at("approvers"):
        approvers = None if entry.approvers is None else people.group(entry.approvers, create=True)
    given, earlier = entry.model_fields_set, list(row.arguments)
    # A file from before exemptions existed must not undo those that the upgrade made.
    keeps = row.exempted_by_upgrade and "exempt" not in given and entry.arguments == row.arguments
    exempt = row.exempt if keeps else entry.exempt
    with at("exempt"):
        check_exempt(exempt, kept=[*_deleted_names(), *missing])
    # An exemption for a tool that is not here would pass to whichever next takes its name.
    here = set(Tool.objects.filter(name__in=exempt).values_list("name", flat=True))
    ended = sorted(set(row.ended).difference(row.exempt, created))
    lapsed = [name for name in exempt if name in here and name in ended]
    exempt = [name for name in exempt if name in here and name not in ended]
    gained = {later for name in entry.tools or () for later in row.successors.get(name, ())}
    staying = [name for name in row.tools if name in gained.difference(entry.tools or ())]
    if staying:
        entry = entry.model_copy(update={"tools": [*(entry.tools or ()), *staying]})
    values = {"exempt": exempt, "lost_arguments": entry.lost_arguments | row.lost_arguments}
    values |= {"ended": ended, "exempted_by_upgrade": keeps}
    _save(row, entry, groups, missing, approvers=approvers, **values)
    with at("arguments"):
        check_spelling(row, kept=earlier)
    notes = [_LAPSED.format(f"The rule {row} no longer exempts", some_of(lapsed))] if lapsed else []
    return notes + ([_STAYING.format(row, some_of(staying))] if staying else [])


def rule_warnings() -> list[str]:
    """The warnings about all of the site's rules, a line for each."""
    return [note for rule in Rule.objects.all() for note in warnings_about(rule)]


def _deleted_names() -> list[str]:
    return list(DeletedTool.objects.values_list("name_at_source", flat=True))


def apply_allowance(entry: AllowanceEntry, people: People, *, created: set[str]) -> list[str]:
    """Create or update an allowance, and report how many past calls it would have run.

    Returns a note if the file lists tools whose allowance has ended, and which stay out of it.
    """
    row = Allowance.objects.filter(name=entry.name, workspace=None).first() or Allowance()
    before = export_allowances()
    tools = Tool.objects.in_bulk(entry.tools, field_name="name")
    if unknown := next((name for name in entry.tools if name not in tools), ""):
        hint = suggestion(unknown, Tool.objects.values_list("name", flat=True))
        raise Mistake(f"There is no tool {unknown}.{hint or ' Name each tool itself.'}", "tools")
    groups = people.groups(entry.groups, create=True)
    values = entry.values(without={"tools", "groups"})
    allowed = row.tools.values_list("name", flat=True) if row.pk else ()
    ended = sorted(set(row.ended).difference(allowed, created))
    save_changes(row, values | {"everyone": entry.groups is None, "ended": ended})
    allowances.check_arguments(row, tools.values())
    lapsed = [name for name in ended if tools.pop(name, None)]
    set_members(row.tools, set(tools.values()))
    set_members(row.groups, groups)
    if export_allowances() != before:
        theirs = Call.objects.filter(user__groups__in=groups).distinct()
        tried = allowances.preview(
            row, tools.values(), Call.objects.all() if row.everyone else theirs
        )
        people.changes.append(
            f"The allowance {row} would have run {tried.passed} of the last {tried.tried} calls "
            f"that had to wait, {tried.declined} of which were declined. It leaves open: "
            f"{', '.join(tried.open_arguments) or 'nothing'}."
        )
    opening = f"The allowance {row} no longer covers"
    return [_LAPSED.format(opening, some_of(lapsed))] if lapsed else []


def apply_budget(entry: BudgetEntry, people: People) -> None:
    if entry.tokens is None and entry.cost is None:
        raise Mistake("Give a limit: tokens, cost or both.")
    holder = people.holder(entry, create_group=False)
    owner = {"group" if isinstance(holder, Group) else "user": holder}
    row = Budget.objects.filter(**owner).first() or Budget(**owner)
    save_changes(row, {"tokens": entry.tokens, "cost": entry.cost})


def apply_system_prompt(text: str) -> None:
    """Store the site's system prompt. An empty text restores the default."""
    if text.strip():
        save_changes(SystemPrompt.objects.first() or SystemPrompt(), {"text": text})
    else:
        SystemPrompt.objects.all().delete()


def _model_names() -> list[str]:
    connected = ConnectedModel.objects.values_list("name", flat=True)
    return [*(model.name for model in environment_models()), *connected]


def _scope(row: Assistant | Rule) -> dict[str, list[str] | None]:
    return {
        "tools": None if row.all_tools else row.tools,
        "groups": None if row.everyone else names_of(row.groups.all()),
    }


def _save(
    row: Assistant | Rule,
    entry: AssistantEntry | RuleEntry,
    groups: set[Group],
    missing: list[str],
    **more: Any,
) -> None:
    values = entry.values(without={"tools", "groups"}) | more
    values |= {"everyone": entry.groups is None, "all_tools": entry.tools is None}
    if entry.tools is not None:
        with at("tools"):
            check_tool_names(entry.tools, kept=[*row.tools, *_deleted_names(), *missing])
        values["tools"] = entry.tools
    save_changes(row, values)
    set_members(row.groups, groups)
