"""Each web worker's in-memory copy of the stored vectors, rebuilt when the registry changes."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from django.db.models import BinaryField, Func, QuerySet

from selection.embedding import Floats
from selection.ranking.index import Entry, Index, make_entry
from selection.ranking.ranker import Mask
from selection.refresh import text_digest
from tools.models import Tool
from tools.permissions import Permitted
from tools.registry.cache import Catalogue, catalogue, current_version


class _Known(NamedTuple):
    tool: Tool  # The registry keeps the same object until the row is written.
    digest: str | None
    entry: Entry


class Snapshot:
    def __init__(self, registry: Catalogue, known: dict[int, _Known]) -> None:
        self.version, self.known = registry.version, known
        self.index = Index([each.entry for each in known.values()])
        self._pinned = [name for name, tool in registry.tools.items() if tool.pinned]
        self._masks: WeakKeyDictionary[Permitted, Mask] = WeakKeyDictionary()

    def allowed(self, permitted: Permitted) -> Mask:
        if permitted not in self._masks:
            mask = [name in permitted.tools for name in self.index.names]
            self._masks[permitted] = np.array(mask, dtype=bool)
        return self._masks[permitted]

    def pinned(self, permitted: Permitted) -> list[str]:
        return [name for name in self._pinned if name in permitted.tools]


def load(*, last: Snapshot) -> Snapshot:
    """The index as of now. Only what changed since the last one is fetched."""
    registry = catalogue(current_version())
    if registry.version == last.version:
        return last
    digests = dict(_embedded().values_list("pk", "embedding__requests_digest"))
    known = {
        tool.pk: old
        for tool in registry.tools.values()
        if (old := last.known.get(tool.pk))
        and old.tool is tool
        and old.digest == digests.get(tool.pk)
    }
    changed = [tool for tool in registry.tools.values() if tool.pk not in known]
    stored = _stored([tool.pk for tool in changed if tool.pk in digests])
    for tool in changed:
        _ = tool.tokens  # The tool keeps it. Left to a turn, this work would hold the event loop.
        digest, vector, examples, taught = stored.get(tool.pk, (None, None, "", 0))
        entry = make_entry(
            tool.name,
            tool.description,
            tool.input_schema,
            vector=vector,
            examples=examples,
            taught=taught,
        )
        known[tool.pk] = _Known(tool, digest, entry)
    return Snapshot(registry, {tool.pk: known[tool.pk] for tool in registry.tools.values()})


def _embedded() -> QuerySet[Tool]:
    """Every read asks afresh, since a process with another model may write between two."""
    return Tool.objects.filter(embedding__text_digest=text_digest()).order_by()


def _stored(ids: list[int]) -> dict[int, tuple[str, Floats, str, float]]:
    # pgvector's binary form, a 4-byte header and big-endian floats, is far quicker than its text.
    packed = Func("embedding__vector", function="vector_send", output_field=BinaryField())
    fields = ("embedding__requests_digest", "embedding__examples", "embedding__taught")
    rows = _embedded().filter(pk__in=ids).values_list("pk", packed, *fields)
    return {
        pk: (digest, np.frombuffer(vector, ">f4", offset=4).astype(np.float32), examples, taught)
        for pk, vector, digest, examples, taught in rows
    }
