"""What a source's listing changes in the registry. Nothing is written here.

`Tool.as_listed` holds what the source said last time, and `Tool.overrides` what an admin decided.
An override wins, with one exception: "read-only" lapses once the tool makes another request.
"""

from collections import Counter, defaultdict
from typing import Any, Literal, NamedTuple

from tools.models import Source, Tool
from tools.models.tool import RESERVED_NAMES
from tools.schemas.addresses import takes_address
from tools.schemas.names import free_name, portable_name
from tools.sources import ListedTool, Listing

FOLLOWED = ("description", "input_schema", "binding", "tag", "warm")


class Change(NamedTuple):
    tool: Tool  # As it will be.
    action: Literal["added", "changed", "vanished", "returned", "unchanged"]
    fields: dict[str, tuple[Any, Any]]  # Before and after.
    notes: tuple[str, ...] = ()  # Where the tool did not simply follow the source, and why.


class Report(NamedTuple):
    changes: list[Change]
    skipped: dict[str, str]
    notes: list[str]

    @property
    def summary(self) -> str:
        counts: Counter[str] = Counter(change.action for change in self.changes)
        counts["skipped"] = len(self.skipped)
        return ", ".join(f"{n:,} {action}" for action, n in counts.items() if n) or "No tools"

    @property
    def names(self) -> dict[str, list[str]]:
        """The names of the tools that changed, by what happened to them."""
        names: dict[str, list[str]] = defaultdict(list)
        for change in self.changes:
            if change.action != "unchanged":
                names[change.action].append(change.tool.name)
        return dict(names)

    @property
    def unstated_reads(self) -> list[Tool]:
        """The read-only tools for which neither source nor admin says if they send data out."""
        return [
            tool
            for tool, *_ in self.changes
            if tool.enabled and tool.read_only and not tool.sends_outside
            if tool.as_listed["open_world_hint"] is None and "sends_outside" not in tool.overrides
        ]


def compare(source: Source, listing: Listing, *, ungate: bool) -> Report:
    """Work out what the listing changes in the registry.

    `ungate` is for the one import in which an operator starts to trust the source's hints.
    """
    known = {tool.name_at_source: tool for tool in source.tools.all()} if source.pk else {}
    deleted = {tool.name_at_source for tool in source.deleted_tools.all()} if source.pk else set()
    offered = [listed for listed in listing.tools if listed.name not in deleted]
    skipped = {t.name: "An admin deleted it." for t in listing.tools if t.name in deleted}
    names = _names_for([listed.name for listed in offered if listed.name not in known], source)
    changes = [
        _update(known.pop(listed.name), _said(listed, source), ungate=ungate)
        if listed.name in known
        else _add(listed, source, name=names[listed.name])
        for listed in offered
    ]
    # A tool that was made by hand was never listed, so it can't vanish.
    changes += [_retire(tool) for tool in known.values() if tool.as_listed and not tool.is_gone]
    notes = [f"{change.tool.name}: {note}" for change in changes for note in change.notes]
    return Report(changes, listing.skipped | skipped, [*listing.notes, *notes])


def _said(listed: ListedTool, source: Source) -> dict[str, Any]:
    read_only = listed.read_only_hint and source.trust_hints
    is_open = listed.open_world_hint
    return {
        "description": listed.description,
        "input_schema": listed.input_schema,
        "binding": listed.binding,
        "tag": listed.tag,
        "read_only_hint": listed.read_only_hint,
        "read_only": read_only,
        "warm": read_only and source.warm,
        "open_world_hint": is_open,
        "sends_outside": takes_address(listed.input_schema) if is_open is None else is_open,
        **({"annotations": dict(listed.annotations)} if listed.annotations else {}),
    }


def _add(listed: ListedTool, source: Source, *, name: str) -> Change:
    said = _said(listed, source)
    fields = {field: said[field] for field in (*FOLLOWED, "read_only", "sends_outside")}
    tool = Tool(source=source, name=name, name_at_source=listed.name, as_listed=said, **fields)
    return Change(tool, "added", {})


def _update(tool: Tool, said: dict[str, Any], *, ungate: bool) -> Change:
    before = tool.as_listed
    if before == said and not ungate:
        return Change(tool, "unchanged", {})
    news = {field: said[field] for field in FOLLOWED if said[field] != before.get(field)}
    notes = [
        f"kept the admin's {field}, though the source's has changed."
        for field, new in news.items()
        if tool.overrides.get(field, new) != new
    ]
    wanted = news | _sends_outside(before, said) | ({"enabled": True} if tool.is_gone else {})

    # A source can close the gate, and only a person opens it.
    if why := _why_it_may_write(before, said):
        wanted["read_only"] = False
        if tool.read_only:
            tool.overrides.pop("read_only", None)
            notes.append(f"needs approval again, since {why}.")
    elif before.get("read_only") and not said["read_only"]:  # The trust was withdrawn.
        wanted["read_only"] = False
    elif said["read_only"] and ungate:
        wanted["read_only"] = True
    elif said["read_only"] and not before.get("read_only") and not tool.read_only:
        notes.append("now said to be read-only, but gated until an admin marks it so.")

    wanted |= {field: chosen for field, chosen in tool.overrides.items() if field in wanted}
    if not wanted.get("read_only", tool.read_only):
        wanted["warm"] = False
    action: Literal["returned", "changed"] = "returned" if tool.is_gone else "changed"
    tool.as_listed = said
    fields = _assign(tool, wanted)
    return Change(tool, action if fields or before != said else "unchanged", fields, tuple(notes))


def _why_it_may_write(before: dict[str, Any], said: dict[str, Any]) -> str:
    """Why a tool that was read-only needs approval after this sync, or "" if it doesn't."""
    if before.get("read_only_hint") and not said["read_only_hint"]:
        return "the source no longer says that it only reads"
    old, new = (_request(listed.get("binding", {})) for listed in (before, said))
    return f"{old} became {new}" if before and old != new else ""


def _request(binding: dict[str, Any]) -> str:
    return f"{binding.get('method', '')} {binding.get('path', '')}"


def _sends_outside(before: dict[str, Any], said: dict[str, Any]) -> dict[str, bool]:
    """The change to `sends_outside`, if any. A source may set it, but clears only a guessed one."""
    if said["sends_outside"]:
        return {} if before.get("sends_outside") else {"sends_outside": True}
    guessed = before.get("sends_outside") and before.get("open_world_hint") is None
    return {"sends_outside": False} if guessed and said["open_world_hint"] is False else {}


def _retire(tool: Tool) -> Change:
    tool.as_listed = tool.as_listed | {"gone": True}
    return Change(tool, "vanished", _assign(tool, {"enabled": False}))


def _assign(tool: Tool, wanted: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    fields = {f: (getattr(tool, f), new) for f, new in wanted.items() if getattr(tool, f) != new}
    for field, (_, new) in fields.items():
        setattr(tool, field, new)
    return fields


def _names_for(listed: list[str], source: Source) -> dict[str, str]:
    """Choose a unique, valid name for each new tool: its source's own name where possible."""
    if not listed:
        return {}
    taken = {*RESERVED_NAMES, *Tool.objects.values_list("name", flat=True)}
    names = {name: name for name in listed if name not in taken and portable_name(name) == name}
    taken.update(names)
    for name in listed:
        if name not in names:
            plain = portable_name(name)
            wish = portable_name(f"{source.name}_{plain}") if plain in taken else plain
            names[name] = free_name(wish, taken=taken, salt=name)
            taken.add(names[name])
    return names
