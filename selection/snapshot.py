"""Builds each web worker's in-memory index of the tools from their stored vectors."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from django.db.models.functions import Concat

from selection.lessons import LessonCounts, count_lessons
from selection.models import Embedding
from selection.ranking.entries import IndexEntry, ToolFacts, make_entry
from selection.ranking.index import Index
from selection.ranking.ranker import Mask
from selection.refresh import STORED_AS, text_digest
from tools.models import Tool
from tools.permissions import Permitted
from tools.registry.cache import Catalogue, catalogue, current_version


class _IndexedTool(NamedTuple):
    tool: Tool
    stamp: str  # It changes when the tool's row is written.
    digest: str | None  # Of its stored embedding, whether or not that could be used.
    entry: IndexEntry


class Snapshot:
    """The ranking index, pinned tools and usage counts for one version of the tools."""

    def __init__(
        self, registry: Catalogue, known: dict[int, _IndexedTool], index: Index, usage: LessonCounts
    ) -> None:
        self.version, self.known, self.index, self.usage = registry.version, known, index, usage
        self.popularity = usage.popularity(list(known))
        self._pinned = [name for name, tool in registry.tools.items() if tool.pinned]
        self._masks: WeakKeyDictionary[Permitted, Mask] = WeakKeyDictionary()

    @classmethod
    def empty(cls) -> "Snapshot":
        return cls(Catalogue(), {}, Index([]), LessonCounts({}, {}))

    def allowed(self, permitted: Permitted) -> Mask:
        """Return a boolean for each tool in the index, true if the tool is permitted."""
        if permitted not in self._masks:
            mask = [name in permitted.tools for name in self.index.names]
            self._masks[permitted] = np.array(mask, dtype=bool)
        return self._masks[permitted]

    def pinned(self, permitted: Permitted) -> list[str]:
        return [name for name in self._pinned if name in permitted.tools]


def load(*, last: Snapshot) -> Snapshot:
    """Build a snapshot of the current tools, reusing the entries in `last` that are unchanged.

    Building every entry afresh takes about 0.6 s for each 1,000 tools.
    """
    registry = catalogue(current_version())
    if registry.version == last.version:
        return last
    digests = _embedding_digests()
    # In order of creation, so that tools with equal scores keep their order.
    tools = dict(sorted((tool.id, tool) for tool in registry.tools.values()))
    stamps = registry.tool_stamps
    known = {
        pk: old
        for pk, old in last.known.items()
        if pk in tools
        and (old.stamp, old.digest) == (stamps.get(old.entry.name), digests.get(pk))
        and old.entry.source_name == tools[pk].source.name
    }
    if len(known) == len(tools) == len(last.known):
        return Snapshot(registry, known, last.index, count_lessons())
    changed = tools.keys() - known.keys()
    stored = _stored(list(changed & digests.keys()))
    for pk in changed:
        tool = tools[pk]
        known[pk] = _IndexedTool(
            tool, stamps[tool.name], digests.get(pk), _entry(tool, stored.get(pk))
        )
    known = {pk: known[pk] for pk in tools}
    index = Index([each.entry for each in known.values()])
    return Snapshot(registry, known, index, count_lessons())


def _embedding_digests() -> dict[int, str]:
    return dict(Embedding.objects.values_list("pk", Concat("text_digest", "requests_digest")))


def _stored(ids: list[int]) -> dict[int, tuple[Any, ...]]:
    """Fetch tools' vectors and profiles by id, skipping vectors of an old text or another model."""
    current = Tool.objects.filter(pk__in=ids, embedding__text_digest=text_digest()).order_by()
    fields = ["embedding__vectors", "embedding__dimensions", "embedding__requests"]
    rows = current.values_list("pk", *fields, "profile__use", "profile__needs")
    return {row[0]: row[1:] for row in rows}


def _entry(tool: Tool, stored: tuple[Any, ...] | None) -> IndexEntry:
    about = ToolFacts(tool.name, tool.description, tool.input_schema, tool.binding, tool.source_id)
    # The tool remembers its tokens. Left to a turn, counting them would hold the event loop.
    about = about._replace(tokens=tool.tokens, source_name=tool.source.name)
    if not stored:
        return make_entry(about, None)
    packed, dimensions, requests, use, needs = stored
    vectors = np.frombuffer(packed, STORED_AS).astype(np.float32).reshape(-1, dimensions)
    return make_entry(about._replace(requests=requests, use=use, needs=needs or ()), vectors)
