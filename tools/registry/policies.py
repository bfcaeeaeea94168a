"""How rules and assistants, which keep tools by name, relate to the tools that exist."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from django.core.exceptions import ValidationError

from tools.models import Rule, Source, Tool
from tools.models.policy import SOURCE_PREFIX, Policy
from tools.registry.cache import catalogue, current_version
from tools.schemas.limits import declared_arguments

UNKNOWN_SHOWN = 5


def check_tool_names(names: Collection[str], *, kept: Collection[str] = ()) -> None:
    """Refuse a name that is no tool's or source's, since a misspelled one would cover nothing.

    Names in `kept` were stored earlier. They pass, so that a tool that returns is still covered.
    """
    known = {*Tool.objects.values_list("name", flat=True), *_source_names()}
    if unknown := [name for name in names if name not in known and name not in kept]:
        raise ValidationError([_not_found(name[:100], known) for name in unknown[:UNKNOWN_SHOWN]])


def cover_returning_tools(added: Iterable[Tool], source: Source) -> list[str]:
    """Add imported tools to the rules that name them as they were called when they were deleted.

    A deleted source may return under any name, so any source can bring its tools back. At worst, a
    rule then covers a tool too many. Returns a note for each addition.
    """
    names, notes = {tool.name_at_source: tool.name for tool in added}, []
    rules = list(Rule.objects.all())
    named = {name for rule in rules for name in rule.tools}
    deleted = Tool.history.filter(history_type="-", name__in=named).order_by("name")
    deleted = deleted.exclude(source__in=Source.objects.exclude(pk=source.pk))
    for old, name_at_source in deleted.values_list("name", "name_at_source").distinct():
        new = names.get(name_at_source)
        for rule in rules if new else ():
            if old in rule.tools and new not in rule.tools:
                rule.tools.append(new)
                rule.save(update_fields=["tools"])
                notes.append(f"{new}: added to the rule {rule}, as it may be the deleted {old}.")
    return notes


def missing_names(rules: Collection[Policy]) -> dict[Policy, list[str]]:
    """The tools and sources that each names, but that were deleted or have vanished."""
    tools = Tool.objects.filter(name__in={name for rule in rules for name in rule.tools})
    known = {tool.name for tool in tools.only("name", "as_listed") if not tool.is_gone}
    known |= _source_names()
    return {rule: [name for name in rule.tools if name not in known] for rule in rules}


def unbound_tools(rule: Rule) -> dict[Tool, list[str]]:
    """The enabled tools under the rule that lack arguments that it limits, with those arguments."""
    tools = catalogue(current_version()).tools.values() if rule.arguments else ()
    lacking = {
        tool: sorted(set(rule.arguments) - declared_arguments(tool.input_schema))
        for tool in tools
        if rule.covers(tool=tool.name, source=tool.source.name)
    }
    return {tool: names for tool, names in lacking.items() if names}


def _source_names() -> set[str]:
    return {SOURCE_PREFIX + name for name in Source.objects.values_list("name", flat=True)}


def _not_found(name: str, known: Collection[str]) -> str:
    kind = "source" if name.startswith(SOURCE_PREFIX) else "tool"
    hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, n=1))
    return f"There is no {kind} called “{name.removeprefix(SOURCE_PREFIX)}”.{hint}"
