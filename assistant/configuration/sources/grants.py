"""A source's `grants`: which groups and users may use which of its tools."""

from collections import defaultdict
from typing import Any

from django.contrib.auth.models import Group

from assistant.configuration.mistakes import at
from assistant.configuration.people import People
from assistant.configuration.rows import set_members
from assistant.configuration.schema import GrantEntry, export_entry
from assistant.configuration.sources.source_tools import SourceTools, name_in_file
from tools.models import Source, Tool, User
from tools.registry import editing
from tools.text import some_of

Holder = Group | User


def export_grants(source: Source, tools: SourceTools) -> list[dict[str, Any]]:
    held, whole, entries = _granted_tool_ids(source), set(source.groups.all()), []
    for holder in sorted({*held, *whole}, key=lambda h: (isinstance(h, User), str(h))):
        who = {"user" if isinstance(holder, User) else "group": str(holder)}
        if holder in whole:
            lacking = [name_in_file(tool) for tool in tools.current if tool.pk not in held[holder]]
            entries.append(export_entry(GrantEntry, None, **who, excepted=lacking))
        elif names := [name_in_file(tool) for tool in tools.current if tool.pk in held[holder]]:
            entries.append(export_entry(GrantEntry, None, **who, tools=names))
    return entries


def apply_grants(
    entries: list[GrantEntry], source: Source, tools: SourceTools, people: People
) -> list[str]:
    """Make the source's grants match the entries. Return lines saying who gains or loses tools."""
    current = {tool.pk for tool in tools.current}
    wanted: dict[Holder, set[int]] = defaultdict(set)
    whole: set[Group] = set()
    for position, entry in enumerate(entries):
        with at("grants", position):
            holder = people.holder(entry, create_group=True)
            if entry.tools is not None:
                wanted[holder] = {tool.pk for tool in tools.find(entry.tools, key="tools")}
            elif isinstance(holder, Group):
                excepted = {tool.pk for tool in tools.find(entry.excepted, key="except")}
                wanted[holder] = current - excepted
                holder.revoked_tools.add(*excepted)
                whole.add(holder)
    held, changes = _granted_tool_ids(source), []

    def tell(holder: Holder, verb: str, ids: set[int]) -> None:
        names = [name_in_file(tool) for tool in tools.current if tool.pk in ids]
        who = f"The {holder._meta.verbose_name} {holder}"
        changes.append(f"{who} {verb} {len(names):,} of the tools of {source}: {some_of(names)}")

    for holder in sorted({*held, *wanted}, key=str):
        if gained := wanted[holder] - held[holder]:
            editing.grant(Tool.objects.filter(pk__in=gained), holder=holder, by=None)
            tell(holder, "gains", gained)
        if (lost := held[holder] - wanted[holder]) & current:
            # Tools that the source has dropped may return, so a narrowed grant loses those too.
            lost = lost & current if holder in whole else lost
            editing.revoke(Tool.objects.filter(pk__in=lost), holder=holder, by=None)
            tell(holder, "loses", lost)
    set_members(source.groups, whole)
    return changes


def _granted_tool_ids(source: Source) -> dict[Holder, set[int]]:
    held: dict[Holder, set[int]] = defaultdict(set)
    for model in (Group, User):
        pairs = list(model.objects.filter(tools__source=source).values_list("pk", "tools"))
        holders = model.objects.in_bulk({holder for holder, _ in pairs})
        for holder, tool in pairs:
            held[holders[holder]].add(tool)
    return held
