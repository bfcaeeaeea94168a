"""Checking rules and assistants against the tools that exist, and warning admins about gaps."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.template.defaultfilters import pluralize

from tools.models import DeletedSource, Rule, Source, Tool
from tools.models.policy import SOURCE_PREFIX, Policy
from tools.models.tool import request_key
from tools.schemas.limits import plain_name
from tools.text import some_of

UNKNOWN_SHOWN = 5


def check_tool_names(names: Collection[str], *, kept: Collection[str] = ()) -> None:
    """Raise `ValidationError` for any name that is not an existing tool or source.

    Names in `kept` were stored earlier. They pass, so that a tool that returns is still covered.
    """
    known = {*Tool.objects.values_list("name", flat=True), *_source_names()}
    if unknown := [name for name in names if name not in known and name not in kept]:
        raise ValidationError([_not_found(name[:100], known) for name in unknown[:UNKNOWN_SHOWN]])


def check_exempt(names: Collection[str], *, kept: Collection[str] = ()) -> None:
    """Raise `ValidationError` unless each of a rule's exemptions names an existing tool."""
    if any(name.startswith(SOURCE_PREFIX) for name in names):
        raise ValidationError("Name single tools. To exempt a source, leave it out of the rule.")
    check_tool_names(names, kept=kept)


def check_spelling(rule: Rule, *, kept: Collection[str] = ()) -> None:
    """Raise `ValidationError` if a rule limits what looks like a misspelled argument name.

    The rule's other arguments would keep those tools from being withheld. Names in `kept` pass.
    """
    tools = covered_tools(rule)
    known = {name for tool in tools for name in tool.argument_names}
    unknown = unknown_arguments(rule, tools)
    others = known - set(map(plain_name, rule.arguments))
    for name in unknown if len(unknown) < len(rule.arguments) else ():
        if name not in kept and (near := get_close_matches(plain_name(name), others, 1, 0.7)):
            raise ValidationError(f"No tool of this rule has {name}. Did you mean {near[0]}?")


def unknown_arguments(rule: Rule, tools: Collection[Tool]) -> list[str]:
    """The arguments that a rule limits and none of the tools has. [] if there are no tools."""
    known = {name for tool in tools for name in tool.argument_names}
    return [name for name in rule.arguments if tools and plain_name(name) not in known]


def covered_tools(rule: Rule) -> list[Tool]:
    """Fetch from the database, not the cache, the enabled tools that a rule covers."""
    tools = Tool.objects.filter(enabled=True).defer("as_listed", "overrides")
    if not rule.all_tools:
        sources = [name.removeprefix(SOURCE_PREFIX) for name in rule.tools if ":" in name]
        tools = tools.filter(Q(name__in=rule.tools) | Q(source__name__in=sources))
    return list(tools.prefetch_related("source"))


def rules_withholding(tool: Tool) -> list[Rule]:
    return [rule for rule in Rule.objects.all() if rule.applies_to(tool) and rule.withholds(tool)]


def withholding_note(rule: Rule, tools: Iterable[Tool]) -> str:
    """Write a warning naming the tools that a rule blocks for lack of its arguments, or ""."""
    withheld = [t for t in tools if t.enabled and rule.applies_to(t) and rule.withholds(t)]
    if not withheld:
        return ""
    lacked = ", ".join(dict.fromkeys(name for tool in withheld for name in rule.lacked_by(tool)))
    return (
        f"The rule {rule} withholds {len(withheld):,} tool{pluralize(withheld)} for lack of "
        f"{lacked}: {some_of([tool.name for tool in withheld])}. Exempt any that are safe."
    )


def partial_note(rule: Rule, tools: Iterable[Tool]) -> str:
    """Write a warning naming the tools that have only some of a rule's arguments, or ""."""
    names = [
        tool.name
        for tool in tools
        if tool.enabled and rule.applies_to(tool) and tool.name not in rule.exempt
        if rule.lacked_by(tool) and not rule.withholds(tool)
    ]
    if not names:
        return ""
    return f"These have only some of the arguments that the rule {rule} limits: {some_of(names)}."


def warnings_about(rule: Rule) -> list[str]:
    """List the warnings to show admins about a rule, such as the tools that it blocks."""
    tools = covered_tools(rule) if rule.arguments else []
    notes = [withholding_note(rule, tools), partial_note(rule, tools)]
    if unknown := unknown_arguments(rule, tools):
        notes.append(f"The rule {rule} limits {', '.join(unknown)}, which none of its tools has.")
    if rule.exempted_by_upgrade and rule.exempt:
        notes.append(
            f"The upgrade exempted these from the rule {rule}, as they have none of its arguments: "
            f"{some_of(rule.exempt)}. Check them, and save the rule with those that are safe."
        )
    return list(filter(None, notes))


def deleted_tools(source: Source) -> list[Tool]:
    """Rebuild from history the tools deleted from this source, or from a deleted source."""
    rows = Tool.history.filter(history_type="-")
    rows = rows.exclude(source__in=Source.objects.exclude(pk=source.pk or 0))
    others = Source.objects.exclude(pk=source.pk or 0).values("name")  # Such a name means them now.
    names = dict(DeletedSource.objects.exclude(name__in=others).values_list("pk", "name"))
    names[source.pk] = source.name
    fields = ("name", "name_at_source", "description", "input_schema", "binding", "held_because")
    latest = rows.order_by("source", "name", "-history_date").distinct("source", "name")
    return [
        Tool(source=Source(pk=(pk := row.pop("source")), name=names.get(pk, "")), **row)
        for row in latest.values("source", "enabled", *fields)
    ]


def cover_new_tools(
    added: Collection[Tool], earlier: Iterable[Tool], rules: list[Rule]
) -> list[str]:
    """Extend rules to new tools that share a name, or method and path, with covered earlier ones.

    At worst, a rule then covers a tool too many. The caller saves the rules. Returns notes.
    """
    by_key = {key: t for t in added for key in (t.name_at_source, request_key(t.binding)) if key}
    pairs = [
        (old, by_key[key])
        for old in earlier
        for key in (old.name_at_source, request_key(old.binding))
        if key in by_key
    ]
    notes = []
    for rule in rules:
        listed = len(rule.tools)
        for old, new in pairs:
            rule.follow(old, new)
        if covered := rule.tools[listed:]:
            notes.append(f"{some_of(covered)}: added to the rule {rule}, which covered the same.")
    return notes


def missing_names(rules: Collection[Policy]) -> dict[Policy, list[str]]:
    """Map each rule or assistant to the tools and sources in it that no longer exist."""
    tools = Tool.objects.filter(name__in={name for rule in rules for name in rule.tools})
    known = {tool.name for tool in tools.only("name", "as_listed") if not tool.is_gone}
    known |= _source_names()
    return {rule: [name for name in rule.tools if name not in known] for rule in rules}


def _source_names() -> set[str]:
    return {SOURCE_PREFIX + name for name in Source.objects.values_list("name", flat=True)}


def _not_found(name: str, known: Collection[str]) -> str:
    kind = "source" if name.startswith(SOURCE_PREFIX) else "tool"
    hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, n=1))
    return f"There is no {kind} called “{name.removeprefix(SOURCE_PREFIX)}”.{hint}"
