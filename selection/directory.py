"""The names of all the tools that a user may use, grouped by source and tag.

A model that knows the names can load any tool that ranking left out. The same tools always give the
same text, so the directory stays in a provider's prompt cache.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from weakref import WeakKeyDictionary

from tools.models import Tool
from tools.permissions import Permitted
from tools.schemas.spec import CHARACTERS_PER_TOKEN

MAX_TOKENS = 6000
SUMMARY_CHARACTERS = 100

_directories: WeakKeyDictionary[Permitted, "Directory"] = WeakKeyDictionary()


def directory_of(permitted: Permitted) -> "Directory":
    """The directory of these tools. It is built once, and lasts as long as `permitted` does."""
    if permitted not in _directories:
        _directories[permitted] = Directory(permitted.tools.values())
    return _directories[permitted]


class Directory:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = list(tools)
        tagged = defaultdict(list)
        for tool in self._tools:
            tagged[tool.source.name, tool.tag].append(tool)
        self._sources: dict[str, dict[str, list[Tool]]] = defaultdict(dict)
        for (source, tag), members in sorted(tagged.items()):
            group = f"{source}/{tag}" if tag else source
            self._sources[source][group] = sorted(members, key=lambda tool: tool.name)
        self._texts: dict[int, str] = {}

    def text(self, tokens: int = MAX_TOKENS) -> str:
        """Write a line of tools' names for each group. Past `tokens`, large sources show counts."""
        if tokens not in self._texts:
            self._texts[tokens] = self._write(tokens * CHARACTERS_PER_TOKEN)
        return self._texts[tokens]

    @cached_property
    def notes(self) -> str:
        """What admins wrote about using these tools' sources."""
        return notes_on(self._tools)

    def group(self, name: str) -> list[Tool]:
        """The tools of a group, which may be named by its source, its tag or both."""
        key = _key(name)
        return [
            tool
            for source, groups in self._sources.items()
            for group, tools in groups.items()
            if key and key in (_key(group), _key(source), _key(tools[0].tag))
            for tool in tools
        ]

    def named(self, name: str) -> list[Tool]:
        """The tools that have this name or summary, whatever its case and punctuation."""
        return self._by_key.get(_key(name), [])

    @cached_property
    def _by_key(self) -> dict[str, list[Tool]]:
        found = defaultdict(list)
        for tool in self._tools:
            found[_key(tool.name)].append(tool)
        for tool in self._tools:
            found[_key(summary_of(tool))].append(tool)
        return {key: tools for key, tools in found.items() if key}

    def _write(self, characters: int) -> str:
        """Write the directory, reducing the largest sources to counts until it fits."""
        parts = {source: _names(groups) for source, groups in self._sources.items()}
        excess = sum(len(part) + 1 for part in parts.values()) - characters
        for fold in (_group_counts, _source_count):
            for source in sorted(parts, key=lambda source: -len(parts[source])):
                folded = fold(source, self._sources[source])
                if excess > 0 and len(folded) < len(parts[source]):
                    excess -= len(parts[source]) - len(folded)
                    parts[source] = folded
        return "\n".join(_first_that_fit(list(parts.values()), characters))


def notes_on(tools: Iterable[Tool]) -> str:
    """The admins' notes on the sources of these tools, a paragraph for each that has any."""
    notes = {tool.source.name: tool.source.notes.strip() for tool in tools}
    return "\n\n".join(f"Notes on {name}: {notes[name]}" for name in sorted(notes) if notes[name])


def listing_of(tools: Sequence[Tool], *, tokens: int) -> str:
    """The tools' names in at most about `tokens`, with their summaries if there is room."""
    characters = tokens * CHARACTERS_PER_TOKEN
    summaries = "\n".join(f"{tool.name}: {summary_of(tool)}" for tool in tools)
    if len(summaries) <= characters:
        return summaries
    return " ".join(_first_that_fit([tool.name for tool in tools], characters))


def summary_of(tool: Tool) -> str:
    """The first sentence of a tool's description."""
    return re.split(r"\n|\. | \([A-Z]+ /", tool.description[:SUMMARY_CHARACTERS], maxsplit=1)[0]


def _names(groups: dict[str, list[Tool]]) -> str:
    return "\n".join(
        f"{group}: {' '.join(tool.name for tool in tools)}" for group, tools in groups.items()
    )


def _group_counts(source: str, groups: dict[str, list[Tool]]) -> str:
    return " ".join(f"{group} ({len(tools)} tools)" for group, tools in groups.items())


def _source_count(source: str, groups: dict[str, list[Tool]]) -> str:
    return f"{source} ({sum(map(len, groups.values()))} tools)"


def _first_that_fit(items: list[str], characters: int) -> list[str]:
    """Keep the leading items that fit in `characters`, and add a note of how many did not."""
    kept = sum(size <= characters for size in accumulate(len(item) + 1 for item in items))
    rest = [f"(and {len(items) - kept} more: find them with a query)"] if items[kept:] else []
    return items[:kept] + rest


def _key(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
