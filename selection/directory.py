"""Builds the directory: the names of a user's permitted tools, grouped by source and tag.

A model that knows the names can load any tool that ranking left out. The same tools always give the
same text, so the directory stays in a provider's prompt cache.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from weakref import WeakKeyDictionary

from selection.ranking.text import first_sentence
from tools.models import Tool
from tools.permissions import Permitted
from tools.schemas.spec import CHARACTERS_PER_TOKEN

MAX_TOKENS = 6000
SUMMARY_CHARACTERS = 100

_directories: WeakKeyDictionary[Permitted, "Directory"] = WeakKeyDictionary()


def directory_of(permitted: Permitted) -> "Directory":
    """Return the directory of the permitted tools, cached for as long as `permitted` lives."""
    if permitted not in _directories:
        _directories[permitted] = Directory(permitted.tools.values())
    return _directories[permitted]


class Directory:
    """A set of tools, grouped by source and tag, to list in a prompt or to look up by name."""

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
        """Return one line of tool names for each group, shortened to fit in `tokens`."""
        if tokens not in self._texts:
            self._texts[tokens] = self._write(tokens * CHARACTERS_PER_TOKEN)
        return self._texts[tokens]

    @cached_property
    def notes(self) -> str:
        """The admins' usage notes for the sources of the directory's tools."""
        return notes_on(self._tools)

    def group(self, name: str) -> list[Tool]:
        """Return the tools of a group, named as "source", "tag" or "source/tag"."""
        key = _normalised(name)
        return [
            tool
            for source, groups in self._sources.items()
            for group, tools in groups.items()
            if key and key in (_normalised(group), _normalised(source), _normalised(tools[0].tag))
            for tool in tools
        ]

    def named(self, name: str) -> list[Tool]:
        """Return the tools with this name or summary, ignoring case and punctuation."""
        return self._by_key.get(_normalised(name), [])

    @cached_property
    def _by_key(self) -> dict[str, list[Tool]]:
        found = defaultdict(list)
        for tool in self._tools:
            found[_normalised(tool.name)].append(tool)
        for tool in self._tools:
            found[_normalised(summary_of(tool))].append(tool)
        return {key: tools for key, tools in found.items() if key}

    def _write(self, characters: int) -> str:
        """Write the directory. If it is too long, show the largest sources as tool counts."""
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
    """Join the admins' usage notes for these tools' sources, one paragraph for each source."""
    notes = {tool.source.name: tool.source.notes.strip() for tool in tools}
    return "\n\n".join(f"Notes on {name}: {notes[name]}" for name in sorted(notes) if notes[name])


def listing_of(tools: Sequence[Tool], *, tokens: int) -> str:
    """List tools with their summaries, or by name alone if that would exceed `tokens`."""
    characters = tokens * CHARACTERS_PER_TOKEN
    summaries = "\n".join(f"{tool.name}: {summary_of(tool)}" for tool in tools)
    if len(summaries) <= characters:
        return summaries
    return " ".join(_first_that_fit([tool.name for tool in tools], characters))


def summary_of(tool: Tool) -> str:
    """Return the first sentence of a tool's description, cut to 100 characters."""
    return first_sentence(tool.description[:SUMMARY_CHARACTERS]).removesuffix(".")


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


def _normalised(text: str) -> str:
    """Normalise a name for comparison, by dropping its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", text).casefold()
