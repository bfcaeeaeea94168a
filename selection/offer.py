"""Chooses the tools to send with a message, to save tokens. Permissions are decided elsewhere."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from django.conf import settings

from selection import directory
from selection.ranking.cut import SIZE, cut, pinned_and_called, worth_adding
from selection.ranking.ranker import Ranked, Ranking, Utterance
from selection.selector import selector
from tools.models import Tool, User
from tools.permissions import Permitted

__all__ = [
    "SIZE",
    "Limits",
    "Offer",
    "Ranked",
    "Utterance",
    "fit",
    "read_ahead",
    "select_tools",
    "warm_up",
]

RANKS_SHOWN = 25


class Limits(NamedTuple):
    """The most tools, and the most tokens of schemas and of names, that a request may carry."""

    tools: int
    schema_tokens: int
    directory_tokens: int
    chosen_tokens: int | None = None  # A lower limit for the schemas sent with a message.

    @classmethod
    def for_model(cls, *, max_tools: int, context_tokens: int, is_local: bool = False) -> "Limits":
        """Work out a model's limits, leaving over half its context for the conversation.

        A local model starts with few schemas, because it reads slowly and stops calling tools when
        given many.
        """
        names = min(directory.MAX_TOKENS, context_tokens // 10)
        chosen = context_tokens // 16 if is_local else None
        return cls(max_tools, context_tokens // 3, names, chosen)


@dataclass(frozen=True)
class Offer:
    """The tools chosen for a message, and the ranking that they were chosen from."""

    tools: list[Tool]  # In the order to send them.
    fallback: str = ""  # Why ranking fell back, if it did: timeout, overload, error, no_model.
    ranking: Ranking | None = None
    to_add: Sequence[str] = ()  # The tools worth adding if the conversation has some already.

    def ranks(self, names: Iterable[str]) -> list[Ranked]:
        """Return the ranks of the 25 best-ranked of the named tools, best first."""
        return self.ranking.among(names)[:RANKS_SHOWN] if self.ranking else []

    def rank_of(self, name: str) -> int | None:
        """Return a tool's rank among all permitted tools, or None if it was not ranked."""
        ranked = self.ranking.get(name) if self.ranking else None
        return ranked.rank if ranked else None


async def warm_up() -> None:
    """Load the embedding model and the tool index, so that the first message need not wait."""
    await selector.prepare()


def read_ahead(message: str, user: User) -> None:
    """Start embedding a new message in the background. Safe to call from any thread."""
    if message and settings.TOOLCRIB_SELECTION != "off" and user.tools_enabled is not False:
        selector.read_ahead(message, user_id=user.pk)


async def select_tools(
    *,
    permitted: Permitted,
    dialogue: Sequence[Utterance],
    previous: Sequence[str],
    limits: Limits,
    user_id: int | None = None,
) -> Offer:
    """Choose the tools to send with the last message of `dialogue`.

    `previous` names the tools sent last time. They are chosen again if they include every likely
    tool, which keeps the provider's prompt cache valid.
    """
    mode = settings.TOOLCRIB_SELECTION
    if not permitted.tools:
        return Offer([])
    if mode == "off":
        await selector.refresh(permitted.version)
        ranking, fallback = selector.rank_by_keywords(permitted, dialogue), ""
    else:
        ranking, fallback = await selector.rank(permitted, dialogue, user_id=user_id)
    pinned = selector.snapshot.pinned(permitted)
    kept = pinned_and_called(pinned, dialogue, available=permitted.tools)
    if mode == "on" and limits.chosen_tokens:
        essential = sum(permitted.tools[name].tokens for name in {*kept, *islice(ranking, 1)})
        room = min(limits.schema_tokens, max(limits.chosen_tokens, essential))
        limits, pinned = limits._replace(schema_tokens=room), kept
    best = cut(ranking, pinned=kept, previous=previous, size=min(SIZE, limits.tools))
    fitting = fit(permitted, chain(pinned, (r.name for r in ranking.among(best))), limits)
    names = [name for name in best if name in fitting]
    to_add = worth_adding(ranking, names, kept=kept)
    # Sending everything would add to an overload, so then the keywords' best are sent instead.
    if mode != "on" or fallback not in ("", "overload"):
        names = _as_many_as_fit(permitted, chain(kept, ranking, permitted.tools), limits)
    tools = [permitted.tools[name] for name in names]
    return Offer(tools, fallback, None if fallback or mode == "off" else ranking, to_add)


def fit(permitted: Permitted, wanted: Iterable[str], limits: Limits) -> set[str]:
    """Return the wanted tools that fit in the limits, taken in order and skipping any too large."""
    chosen: set[str] = set()
    room = limits.schema_tokens
    for name in islice(wanted, 4 * limits.tools):
        tool = permitted.tools.get(name)
        if tool and name not in chosen and len(chosen) < limits.tools and tool.tokens <= room:
            chosen.add(name)
            room -= tool.tokens
    return chosen


def _as_many_as_fit(permitted: Permitted, wanted: Iterable[str], limits: Limits) -> list[str]:
    """Take as many tools as the limits allow, sorted by name so that the prompt stays cached."""
    tokens = min(limits.schema_tokens, settings.TOOLCRIB_TOOL_TOKEN_BUDGET)
    if len(permitted.tools) <= limits.tools and permitted.tokens <= tokens:
        return list(permitted.tools)
    return sorted(fit(permitted, wanted, limits._replace(schema_tokens=tokens)))
