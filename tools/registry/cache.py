"""Each process's copy of the tools, grants, rules and assistants, keyed by a version."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from django.db.models.expressions import RawSQL

from tools.models import Assistant, RegistryVersion, Rule, Source, Tool
from tools.signals import tools_changed

__all__ = ["Catalogue", "bump_version", "catalogue", "current_version", "tools_changed"]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Shared between threads: never change a tool that came from here."""

    version: UUID | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)  # By name, in name order.
    by_group: Mapping[int, set[int]] = field(default_factory=dict)  # Tool ids.
    by_user: Mapping[int, set[int]] = field(default_factory=dict)
    rows: Mapping[tuple[int, str], Tool] = field(default_factory=dict)  # By id and row version.
    rules: Sequence[Rule] = ()
    assistants: Sequence[Assistant] = ()  # The enabled ones.


_latest = Catalogue()
_loading = threading.Lock()


def current_version() -> UUID | None:
    return RegistryVersion.objects.values_list("version", flat=True).first()


def bump_version() -> None:
    """Tell every worker that something derived from the registry has changed."""
    RegistryVersion(pk=1, version=uuid4()).save()


def catalogue(version: UUID | None) -> Catalogue:
    """The registry as of `version`, or later."""
    global _latest
    if _latest.version != version:
        with _loading:
            # Read before the rows, so that an edit during the load causes another load.
            version = current_version()
            if _latest.version != version:
                _latest = _load(version, known=_latest.rows)
    return _latest


def _load(version: UUID | None, *, known: Mapping[tuple[int, str], Tool]) -> Catalogue:
    """Fetch only the rows that changed: each write gives a row a new xmin and ctid pair."""
    enabled = Tool.objects.filter(enabled=True).order_by()
    stamped = enabled.annotate(stamp=RawSQL("xmin::text || ctid::text", ()))
    keys: list[tuple[int, str]] = list(stamped.values_list("pk", "stamp"))
    rows = {key: known[key] for key in keys if key in known}
    changed = stamped.filter(pk__in=[key[0] for key in keys if key not in known])
    rows |= {(tool.pk, tool.stamp): tool for tool in changed.defer("as_listed")}
    sources = Source.objects.select_related("credential").in_bulk()
    tools = sorted((t for t in rows.values() if t.source_id in sources), key=lambda t: t.name)
    for tool in tools:
        tool.source = sources[tool.source_id]
    return Catalogue(
        version=version,
        tools={tool.name: tool for tool in tools},
        by_group=_grants(Tool.groups.through.objects.values_list("group_id", "tool_id")),
        by_user=_grants(Tool.users.through.objects.values_list("user_id", "tool_id")),
        rows=rows,
        rules=list(Rule.objects.select_related("approvers").prefetch_related("groups")),
        assistants=list(Assistant.objects.filter(enabled=True).prefetch_related("groups")),
    )


def _grants(pairs: Iterable[tuple[int, int]]) -> dict[int, set[int]]:
    grants = defaultdict(set)
    for holder, tool in pairs:
        grants[holder].add(tool)
    return dict(grants)
