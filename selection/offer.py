"""What a turn asks of selection. It only saves tokens: it grants and forbids nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from django.conf import settings

from selection.ranking.cut import SIZE, cut
from selection.ranking.ranker import Ranked, Ranking, Utterance
from selection.selector import selector
from tools import db
from tools.models import Tool
from tools.models.tool import RESERVED_NAME
from tools.permissions import Permitted
from tools.schemas.spec import ToolSpec

__all__ = ["FIND_TOOLS", "Offer", "Ranked", "Utterance", "find_tools", "select_tools", "warm_up"]

FINDS = 5
RANKS_SHOWN = 25
FIND_TOOLS = ToolSpec(
    RESERVED_NAME,
    "You have been given only some of the user's tools. Search the rest before saying that "
    "something can't be done. What this finds can be called next.",
    {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "What the tool should do."}},
        "required": ["query"],
    },
)


@dataclass(frozen=True)
class Offer:
    tools: list[Tool]  # In the order to send them.
    mode: str
    fallback: str = ""  # Or why there was no full ranking: timeout, overload, error, no_model.
    ranking: Ranking | None = None

    @property
    def ranks(self) -> list[Ranked]:
        """The best of the offered tools, best first."""
        names = (tool.name for tool in self.tools)
        return self.ranking.among(names)[:RANKS_SHOWN] if self.ranking else []

    def rank_of(self, name: str) -> int | None:
        """Its place among all permitted tools, offered or not."""
        ranked = self.ranking.get(name) if self.ranking else None
        return ranked.rank if ranked else None


async def warm_up() -> None:
    await selector.prepare()


async def select_tools(
    *, permitted: Permitted, dialogue: Sequence[Utterance], previous: Sequence[str], max_tools: int
) -> Offer:
    """`dialogue` ends in the new message. `previous` is what the conversation was last sent."""
    mode = settings.TOOLCRIB_SELECTION
    if not permitted.tools:
        return Offer([], mode)
    if mode == "off":
        await selector.refresh(permitted.version)
        by_keywords = selector.rank_by_keywords(permitted, dialogue)
        return Offer(_as_many_as_fit(permitted, by_keywords, max_tools), mode)
    ranking, fallback = await selector.rank(permitted, dialogue)
    # Sending everything would add to an overload, so then the keywords' best are sent instead.
    if mode == "on" and fallback in ("", "overload"):
        pinned = selector.snapshot.pinned(permitted)
        names = cut(ranking, pinned=pinned, previous=previous, size=min(SIZE, max_tools))
        tools = [permitted.tools[name] for name in names]
    else:
        tools = _as_many_as_fit(permitted, ranking, max_tools)
    return Offer(tools, mode, fallback, None if fallback else ranking)


async def find_tools(*, permitted: Permitted, query: str, offered: Collection[str]) -> list[Tool]:
    """The best permitted tools for the model's query that it doesn't have yet."""
    if not permitted.tools:
        return []
    ranking, _ = await selector.rank(permitted, [Utterance("user", db.storable(query))])
    new = (permitted.tools[name] for name in ranking if name not in offered)
    return list(islice(new, FINDS))


def _all_fit(permitted: Permitted, max_tools: int) -> bool:
    budget: int = settings.TOOLCRIB_TOOL_TOKEN_BUDGET
    return len(permitted.tools) <= max_tools and permitted.tokens <= budget


def _as_many_as_fit(permitted: Permitted, ranking: Ranking, max_tools: int) -> list[Tool]:
    """In name order, so that the same tools always make the same cached prefix."""
    if _all_fit(permitted, max_tools):
        return list(permitted.tools.values())
    chosen: dict[str, Tool] = {}
    room = settings.TOOLCRIB_TOOL_TOKEN_BUDGET
    candidates = chain(selector.snapshot.pinned(permitted), ranking, permitted.tools)
    for name in islice(candidates, 4 * max_tools):
        tool = permitted.tools[name]
        if name not in chosen and len(chosen) < max_tools and tool.tokens <= room:
            chosen[name] = tool
            room -= tool.tokens
    return [chosen[name] for name in sorted(chosen)]
