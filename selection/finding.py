"""Implements `find_tools`, with which a model loads tools by name, query or group.

Only the permitted tools that the caller passes in can be found.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from selection.directory import MAX_TOKENS, directory_of, listing_of
from selection.ranking.ranker import Utterance
from selection.selector import selector
from tools import db
from tools.models import Tool
from tools.permissions import Permitted
from tools.schemas.spec import ToolSpec

MATCHES = 5  # For a query, beside those that the model has already.
MAX_NAMES = 30
MAX_QUERY_WORDS = 100  # That are looked up as names.
NOTHING_FITS = (
    "No tool seems to do that, so none was loaded. If one of these nearest ones would, load it "
    "with `names`. Otherwise try other words, or tell the user that you have no tool for it."
)
FIND_TOOLS = ToolSpec(
    "find_tools",
    "Load more tools by exact names, or by a query saying what they should do, or list a group. "
    "Try this before saying that something can't be done.",
    {
        "type": "object",
        "properties": {
            "names": {"type": "array", "items": {"type": "string"}, "maxItems": MAX_NAMES},
            "query": {"type": "string"},
            "group": {"type": "string"},
        },
    },
)


class FoundTools(NamedTuple):
    """The answer to a `find_tools` call: tools to load, and text for the model."""

    tools: list[Tool]  # To be loaded, the most wanted first.
    notes: list[str]  # For the model: a group's listing, and whatever was not found.


async def find_tools(
    *,
    permitted: Permitted,
    names: Sequence[str] = (),
    query: str = "",
    group: str = "",
    offered: Collection[str] = (),
    listing_tokens: int = MAX_TOKENS,
    user_id: int | None = None,
) -> FoundTools:
    """Find permitted tools by name or query, or list a group's tools.

    Given both a query and a group, search within the group. `offered` names the tools that the
    model already has, which don't count towards the five matches.
    """
    tools, notes = _by_name(permitted, names)
    members = directory_of(permitted).group(group) if group else []
    if group and not members:
        notes.append("There is no such group.")
    if query.strip() and permitted.tools:
        among = {tool.name for tool in members} or permitted.tools
        matches = await _by_query(permitted, query, among=among, offered=offered, user_id=user_id)
        tools, notes = tools + matches.tools, notes + matches.notes
    elif members:
        listing = listing_of(members, tokens=listing_tokens)
        notes.append(f"The group has these tools. Load those you need with `names`.\n{listing}")
    if not tools and not notes:
        notes.append("Nothing was found. Give `names`, a `query` or a `group`.")
    return FoundTools(list(dict.fromkeys(tools)), notes)


def _by_name(permitted: Permitted, names: Sequence[str]) -> FoundTools:
    """Look up tools by name. Forbidden and missing tools get the same note."""
    directory = directory_of(permitted)
    tools, missing = [], []
    for name in names:
        if name in permitted.tools:
            tools.append(permitted.tools[name])
        elif alike := directory.named(name):
            tools.append(alike[0])
        else:
            missing.append(db.storable(name[:100]))
    return FoundTools(
        tools, [f"No such tool: {', '.join(missing)}. Try a query."] if missing else []
    )


async def _by_query(
    permitted: Permitted,
    query: str,
    *,
    among: Collection[str],
    offered: Collection[str],
    user_id: int | None,
) -> FoundTools:
    """Search for the tools that a query names or best matches, up to five beyond those offered.

    If no match is related to the query, return no tools, and a note that names the nearest.
    """
    words = (word.strip("`'\",.;:()") for word in query.split()[:MAX_QUERY_WORDS])
    alike = [tool.name for tool in directory_of(permitted).named(query) if tool.name in among]
    found = dict.fromkeys(word for word in words if word in permitted.tools)
    is_named = bool(found or alike)
    ranking, _ = await selector.rank(
        permitted, [Utterance("user", db.storable(query))], user_id=user_id
    )
    for name in (*alike, *ranking):
        if sum(each not in offered for each in found) >= MATCHES or len(found) >= MAX_NAMES:
            break
        if name in among:
            found[name] = None
    tools = [permitted.tools[name] for name in found]
    if is_named or any(map(ranking.is_related, found)):
        return FoundTools(tools, [])
    nearest = listing_of(tools[:MATCHES], tokens=MAX_TOKENS)
    return FoundTools([], [f"{NOTHING_FITS}\n{nearest}"])
