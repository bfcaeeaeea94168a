"""An in-memory cache of tools, grants, rules and assistants, reloaded when any of them changes."""

import copy
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models.expressions import RawSQL

from tools.models import Assistant, Credential, RegistryVersion, Rule, Source, Tool


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A read-only snapshot of the enabled tools, grants, rules and assistants."""

    version: UUID | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)  # By name, in name order.
    by_group: Mapping[int, set[int]] = field(default_factory=dict)  # Tool ids.
    by_user: Mapping[int, set[int]] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    assistants: Sequence[Assistant] = ()  # The enabled ones.
    sources: Mapping[int, Source] = field(default_factory=dict)
    # Each write gives a row a new stamp, so these show what has changed since.
    tool_stamps: Mapping[str, str] = field(default_factory=dict)
    source_stamps: set[tuple[int, str]] = field(default_factory=set)  # With their credentials'.


_STAMP = RawSQL("xmin::text || ctid::text", ())
_latest = Catalogue()
_loading = threading.Lock()


def current_version() -> UUID | None:
    return RegistryVersion.objects.values_list("version", flat=True).first()


def bump_version() -> None:
    """Give the registry a new version, so that every worker reloads its caches."""
    RegistryVersion(pk=1, version=uuid4()).save()


def catalogue(version: UUID | None) -> Catalogue:
    """Return this process's copy of the registry, reloaded first if it is not at `version`."""
    global _latest
    if _latest.version != version:
        with _loading:
            # Read before the rows, so that an edit during the load causes another load.
            version = current_version()
            if _latest.version != version:
                _latest = _load(version, last=_latest)
    return _latest


def _load(version: UUID | None, *, last: Catalogue) -> Catalogue:
    """Load the registry, reusing from `last` the tools and sources whose rows are unchanged.

    Loading them all takes 0.1 s for each 1,000 tools, and a turn is waiting.
    """
    enabled = Tool.objects.filter(enabled=True).order_by()
    tool_stamps = dict(enabled.values_list("name", _STAMP))
    changed = {name for name, _ in tool_stamps.items() ^ last.tool_stamps.items()}
    kept = {name: tool for name, tool in last.tools.items() if name not in changed}
    fresh = list(enabled.filter(name__in=changed).defer("as_listed"))
    sources, source_stamps = last.sources, _source_stamps()
    if edited := {id for id, _ in source_stamps ^ last.source_stamps}:
        sources = {id: source for id, source in sources.items() if id not in edited}
        sources |= Source.objects.select_related("credential").in_bulk(edited)
        # Copies, so that a call under way keeps the address and credential it was checked with.
        theirs = [name for name, tool in kept.items() if tool.source_id in edited]
        fresh += [copy.copy(kept.pop(name)) for name in theirs]
    for tool in fresh:
        if source := sources.get(tool.source_id):
            tool.source, kept[tool.name] = source, tool
    return Catalogue(
        version=version,
        tools={name: kept[name] for name in sorted(kept)},
        by_group=_grants(Tool.groups.through, "group_id"),
        by_user=_grants(Tool.users.through, "user_id"),
        rules=list(Rule.objects.select_related("approvers").prefetch_related("groups")),
        assistants=list(Assistant.objects.filter(enabled=True).prefetch_related("groups")),
        sources=sources,
        tool_stamps=tool_stamps,
        source_stamps=source_stamps,
    )


def _source_stamps() -> set[tuple[int, str]]:
    credentials = dict(Credential.objects.values_list("source_id", _STAMP))
    sources = Source.objects.values_list("pk", _STAMP)
    return {(id, stamp + credentials.get(id, "")) for id, stamp in sources}


def _grants(table: Any, holder: str) -> dict[int, set[int]]:
    rows = table.objects.values_list(holder).annotate(tools=ArrayAgg("tool_id"))
    return {id: set(tools) for id, tools in rows}
