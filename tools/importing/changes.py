"""Comparing the tools that a source lists with the stored ones. Nothing is written here.

`Tool.as_listed` holds what the source said last time, and `Tool.overrides` what an admin decided.
An override wins, with one exception: "read-only" lapses once the tool makes another request.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from copy import copy
from typing import Any, Literal, NamedTuple

from tools.importing.identity import deleted_among, match
from tools.models import Rule, Source, Tool
from tools.models.tool import RESERVED_NAMES, request_key
from tools.schemas.addresses import takes_address
from tools.schemas.names import free_name, portable_name
from tools.sources import ListedTool, Listing

FOLLOWED = ("description", "input_schema", "binding", "tag", "warm")


class Change(NamedTuple):
    """What an import does to one tool."""

    tool: Tool  # As it will be.
    action: Literal["added", "changed", "vanished", "returned", "unchanged"]
    fields: dict[str, tuple[Any, Any]]  # Before and after.
    before: Tool | None = None  # As it was, unless it is added.
    notes: tuple[str, ...] = ()  # Where the tool did not simply follow the source, and why.


class Report(NamedTuple):
    """All that an import would change, with the tools that it skips and notes for the admin."""

    changes: list[Change]
    skipped: dict[str, str]
    notes: list[str]
    gone: list[Tool] = []  # The stored tools that are not listed, as they were.
    deletions: dict[str, str] = {}  # The `request_key` of each listed tool that an admin deleted.
    unlisted_deletions: list[str] = []
    # Those of the notes that pages work out anew, since they lapse: on rules' reach, and on holds.
    rule_notes: list[str] = []
    hold_notes: list[str] = []
    rules: list[Rule] = []  # Those that must be saved along with the tools.

    @property
    def summary(self) -> str:
        counts: Counter[str] = Counter(change.action for change in self.changes)
        counts["skipped"] = len(self.skipped)
        return ", ".join(f"{n:,} {action}" for action, n in counts.items() if n) or "No tools"

    @property
    def lasting_notes(self) -> list[str]:
        """The notes to store with the import: all but those on rules and tools held for review.

        Those go out of date.
        """
        return [note for note in self.notes if note not in (*self.rule_notes, *self.hold_notes)]

    @property
    def names(self) -> dict[str, list[str]]:
        """Map each action, such as "added", to the names of the tools that it applies to."""
        names: dict[str, list[str]] = defaultdict(list)
        for change in self.changes:
            if change.action != "unchanged":
                names[change.action].append(change.tool.name)
        return dict(names)

    @property
    def rerouted(self) -> list[int]:
        """The ids of the existing tools whose HTTP method or path the import changes."""
        return [
            tool.pk
            for tool, _, fields, *_ in self.changes
            if len(set(map(request_key, fields.get("binding", ())))) > 1
        ]

    @property
    def unstated_reads(self) -> list[Tool]:
        """The enabled read-only tools where neither source nor admin says if they send data out."""
        return [
            tool
            for tool, *_ in self.changes
            if tool.enabled and tool.read_only and not tool.sends_outside
            if tool.as_listed["open_world_hint"] is None and "sends_outside" not in tool.overrides
        ]


def compare(source: Source, listing: Listing, *, ungate: bool) -> Report:
    """Compare a source's listing with its stored tools, and report what would change.

    `ungate` is for the one import in which an operator starts to trust the source's hints.
    """
    stored = list(source.tools.all()) if source.pk else []
    deleted = list(source.deleted_tools.all()) if source.pk else []
    requests = {tool.name: request_key(tool.binding) for tool in listing.tools}
    same = {t.name_at_source for t in stored if requests.get(t.name_at_source) == t.listed_request}
    refused = deleted_among(listing.tools, deleted) - same
    offered = [listed for listed in listing.tools if listed.name not in refused]
    matched = match(stored, offered)
    names = _names_for([listed.name for listed in offered if listed.name not in matched], source)
    changes = [
        _update(matched[listed.name], listed, ungate=ungate)
        if listed.name in matched
        else _add(listed, source, name=names[listed.name])
        for listed in offered
    ]
    kept, offered_names = set(matched.values()), requests.keys() - refused
    # A tool that was made by hand was never listed, so it can't vanish.
    gone = [tool for tool in stored if tool.as_listed and tool not in kept]
    changes += [
        _retire(tool, listed=offered_names)
        for tool in gone
        if not tool.is_gone or tool.name_at_source in offered_names
    ]
    notes = [f"{change.tool.name}: {note}" for change in changes for note in change.notes]
    # The name of a deleted tool doesn't account for it if another operation has taken that name.
    vacated = {tool.listed_request for tool in gone} - {""}
    known = {*requests.values(), *(name for name in refused if requests[name] not in vacated)}
    return Report(
        changes,
        listing.skipped | dict.fromkeys(sorted(refused), "An admin deleted it."),
        [*listing.notes, *notes],
        gone=gone,
        deletions={name: requests[name] for name in refused},
        unlisted_deletions=[
            t.name_at_source for t in deleted if not (known - {""}) & {t.name_at_source, t.request}
        ],
    )


def _as_listed(listed: ListedTool, source: Source) -> dict[str, Any]:
    """Build the value of `Tool.as_listed` from a listed tool and its source's trust settings."""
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
    said = _as_listed(listed, source)
    fields = {field: said[field] for field in (*FOLLOWED, "read_only", "sends_outside")}
    tool = Tool(source=source, name=name, name_at_source=listed.name, as_listed=said, **fields)
    return Change(tool, "added", {})


def _update(stored: Tool, listed: ListedTool, *, ungate: bool) -> Change:
    """Work out how a stored tool changes to match its new listing, keeping admins' overrides."""
    before, said = stored.as_listed, _as_listed(listed, stored.source)
    if before == said and stored.name_at_source == listed.name and not ungate:
        return Change(stored, "unchanged", {}, stored)
    tool = _copy(stored)
    news = {field: said[field] for field in FOLLOWED if said[field] != before.get(field)}
    notes = [
        f"kept the admin's {field}, though the source's has changed."
        for field, new in news.items()
        if tool.overrides.get(field, new) != new
    ]
    wanted = news | _sends_outside(before, said) | {"name_at_source": listed.name}
    if tool.is_gone and not tool.held_because:
        wanted["enabled"] = True
    if tool.name_at_source != listed.name:
        notes.append(f"its source now calls it {listed.name}. It keeps its name, rules and grants.")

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
    is_changed = fields or before != said
    return Change(tool, action if is_changed else "unchanged", fields, stored, tuple(notes))


def _why_it_may_write(before: dict[str, Any], said: dict[str, Any]) -> str:
    """Why a tool that was read-only needs approval after this sync, or "" if it doesn't."""
    if before.get("read_only_hint") and not said["read_only_hint"]:
        return "the source no longer says that it only reads"
    old, new = (_request(listed.get("binding", {})) for listed in (before, said))
    return f"{old} became {new}" if before and old != new else ""


def _request(binding: dict[str, Any]) -> str:
    return f"{binding.get('method', '')} {binding.get('path', '')}"


def _sends_outside(before: dict[str, Any], said: dict[str, Any]) -> dict[str, bool]:
    """Return the change that a sync makes to a tool's `sends_outside` flag, or {} for none.

    A source can set the flag, but can clear it only if it had been guessed.
    """
    if said["sends_outside"]:
        return {} if before.get("sends_outside") else {"sends_outside": True}
    guessed = before.get("sends_outside") and before.get("open_world_hint") is None
    return {"sends_outside": False} if guessed and said["open_world_hint"] is False else {}


def _retire(stored: Tool, *, listed: Collection[str]) -> Change:
    """Disable a tool that is no longer listed, changing its `name_at_source` if that is reused."""
    tool = _copy(stored)
    tool.as_listed = tool.as_listed | {"gone": True}
    name = free_name(tool.name_at_source, taken=listed, salt=str(tool.pk))
    return Change(
        tool, "vanished", _assign(tool, {"enabled": False, "name_at_source": name}), stored
    )


def _copy(stored: Tool) -> Tool:
    tool = copy(stored)
    tool.overrides = copy(stored.overrides)
    return tool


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
