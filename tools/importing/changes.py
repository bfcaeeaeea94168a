"""What a source's listing changes in the registry. Nothing is written here.

`Tool.as_listed` holds what the source said last time. A field that differs from it has been edited
by an admin, and is left alone.
"""

from collections import Counter
from typing import Any, Literal, NamedTuple

from tools.models import Source, Tool
from tools.models.tool import RESERVED_NAME
from tools.schemas.names import free_name, portable_name
from tools.sources import ListedTool, Listing

FOLLOWED = ("description", "input_schema", "binding", "warm")


class Change(NamedTuple):
    tool: Tool  # As it will be.
    action: Literal["added", "changed", "vanished", "returned", "unchanged"]
    fields: dict[str, tuple[Any, Any]]  # Before and after.
    kept: tuple[str, ...] = ()  # What the source changed too, and why the tool did not follow.


class Report(NamedTuple):
    changes: list[Change]
    skipped: dict[str, str]
    notes: list[str]

    @property
    def summary(self) -> str:
        counts: Counter[str] = Counter(change.action for change in self.changes)
        counts["skipped"] = len(self.skipped)
        return ", ".join(f"{n:,} {action}" for action, n in counts.items() if n) or "No tools"


def compare(source: Source, listing: Listing, *, ungate: bool) -> Report:
    """`ungate` is for the one import in which an operator starts to trust the source's hints."""
    known = {tool.name_at_source: tool for tool in source.tools.all()} if source.pk else {}
    names = _names_for([t.name for t in listing.tools if t.name not in known], source)
    changes = [
        _update(known.pop(listed.name), _said(listed, source), ungate=ungate)
        if listed.name in known
        else _add(listed, source, name=names[listed.name])
        for listed in listing.tools
    ]
    # A tool that was made by hand was never listed, so it can't vanish.
    changes += [_retire(t) for t in known.values() if t.as_listed and "gone" not in t.as_listed]
    notes = [f"{change.tool.name}: {note}" for change in changes for note in change.kept]
    return Report(changes, listing.skipped, [*listing.notes, *notes])


def _said(listed: ListedTool, source: Source) -> dict[str, Any]:
    read_only = listed.read_only_hint and source.trust_hints
    return {
        "description": listed.description,
        "input_schema": listed.input_schema,
        "binding": listed.binding,
        "read_only_hint": listed.read_only_hint,
        "read_only": read_only,
        "warm": read_only and source.warm,
        "sends_outside": listed.open_world_hint,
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
    news = [field for field in FOLLOWED if said[field] != before.get(field)]
    wanted = {field: said[field] for field in news if getattr(tool, field) == before.get(field)}
    edited = [f for f in news if f not in wanted and getattr(tool, f) != said[f]]
    kept = tuple(f"kept the admin's {f}, though the source's has changed." for f in edited)

    # The gate moves one way: a source can close it, and only a person opens it.
    if _may_now_write(before, said):
        wanted["read_only"] = False
    elif ungate and said["read_only"]:
        wanted["read_only"] = True
    elif said["read_only"] and not before.get("read_only") and not tool.read_only:
        kept += ("now said to be read-only, but gated until an admin marks it so.",)
    if said["sends_outside"] and not before.get("sends_outside"):
        wanted["sends_outside"] = True
    if not wanted.get("read_only", tool.read_only):
        wanted["warm"] = False

    if before.get("gone") == "disabled":
        wanted["enabled"] = True
    tool.as_listed = said
    fields = _assign(tool, wanted)
    action: Literal["returned", "changed"] = "returned" if "gone" in before else "changed"
    return Change(tool, action if fields or before != said else "unchanged", fields, kept)


def _may_now_write(before: dict[str, Any], said: dict[str, Any]) -> bool:
    """The hint or the trust in it is gone, or what an admin judged is now another request."""
    moved = before and before["binding"].get("method") != said["binding"].get("method")
    withdrawn = any(before.get(key) and not said[key] for key in ("read_only_hint", "read_only"))
    return withdrawn or bool(moved and not said["read_only_hint"])


def _retire(tool: Tool) -> Change:
    # Only a tool that is disabled here is enabled again when it returns.
    tool.as_listed = tool.as_listed | {"gone": "disabled" if tool.enabled else "was off"}
    return Change(tool, "vanished", _assign(tool, {"enabled": False}))


def _assign(tool: Tool, wanted: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    fields = {f: (getattr(tool, f), new) for f, new in wanted.items() if getattr(tool, f) != new}
    for field, (_, new) in fields.items():
        setattr(tool, field, new)
    return fields


def _names_for(listed: list[str], source: Source) -> dict[str, str]:
    """A tool keeps its name unless that is taken or not portable. Those that can, choose first."""
    if not listed:
        return {}
    taken = {RESERVED_NAME, *Tool.objects.values_list("name", flat=True)}
    names = {name: name for name in listed if name not in taken and portable_name(name) == name}
    taken.update(names)
    for name in listed:
        if name not in names:
            plain = portable_name(name)
            wish = portable_name(f"{source.name}_{plain}") if plain in taken else plain
            names[name] = free_name(wish, taken=taken, salt=name)
            taken.add(names[name])
    return names
