"""How rules and assistants, which keep tools by name, relate to the tools that exist."""

from collections.abc import Collection
from difflib import get_close_matches

from django.core.exceptions import ValidationError

from tools.models import Rule, Source, Tool
from tools.models.policy import SOURCE_PREFIX
from tools.registry.cache import catalogue, current_version
from tools.schemas.limits import declared_arguments

UNKNOWN_SHOWN = 5


def check_tool_names(names: Collection[str], *, kept: Collection[str] = ()) -> None:
    """Refuse a name that is no tool's or source's, since a misspelled one would cover nothing.

    Names in `kept` were stored earlier. They pass, so that a tool that returns is still covered.
    """
    known = {*Tool.objects.values_list("name", flat=True)}
    known |= {SOURCE_PREFIX + name for name in Source.objects.values_list("name", flat=True)}
    if unknown := [name for name in names if name not in known and name not in kept]:
        raise ValidationError([_not_found(name[:100], known) for name in unknown[:UNKNOWN_SHOWN]])


def unbound_tools(rule: Rule) -> dict[Tool, list[str]]:
    """The enabled tools under the rule that lack arguments that it limits, with those arguments."""
    tools = catalogue(current_version()).tools.values() if rule.arguments else ()
    lacking = {
        tool: sorted(set(rule.arguments) - declared_arguments(tool.input_schema))
        for tool in tools
        if rule.covers(tool=tool.name, source=tool.source.name)
    }
    return {tool: names for tool, names in lacking.items() if names}


def _not_found(name: str, known: Collection[str]) -> str:
    kind = "source" if name.startswith(SOURCE_PREFIX) else "tool"
    hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, n=1))
    return f"There is no {kind} called “{name.removeprefix(SOURCE_PREFIX)}”.{hint}"
