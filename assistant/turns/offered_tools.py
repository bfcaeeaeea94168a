"""The tools that the model reads during one turn."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from django.db import transaction

from assistant.models import Conversation
from assistant.providers.capabilities import model_info
from assistant.turns.usage import milliseconds
from selection.offer import FIND_TOOLS, Utterance, find_tools, select_tools
from tools import db
from tools.calls.execution import Result
from tools.models import Call, Tool
from tools.permissions import Permitted
from tools.schemas.spec import ToolSpec

FINDER = Tool(name=FIND_TOOLS.name, input_schema=FIND_TOOLS.schema, read_only=True)


class OfferedTools:
    built_in = {FINDER.name: FINDER}

    def __init__(self, conversation: Conversation) -> None:
        self.permitted = Permitted()  # The turn renews this before every round.
        self.offered: list[str] = conversation.offered
        self.rank_of: Callable[[str], int | None] = lambda name: None
        self._conversation, self._saved = conversation, self.offered
        self._room = model_info(conversation.model).max_tools - len(self.built_in)

    def save(self) -> None:
        """Remember the offer for the conversation's next turn."""
        conversation, offered = self._conversation, self.offered
        if offered != self._saved:
            conversation.offered = offered
            Conversation.objects.filter(pk=conversation.pk).update(offered=offered)
            transaction.on_commit(lambda: setattr(self, "_saved", offered))

    def specs(self) -> list[ToolSpec]:
        """What to send now: the offer, less whatever has been revoked since it was made."""
        permitted = self.permitted.tools
        specs = [permitted[name].spec for name in self.offered if name in permitted]
        return [*specs, FIND_TOOLS] if len(specs) < len(permitted) else specs

    async def select(self, dialogue: Sequence[Utterance]) -> dict[str, Any]:
        """Choose the tools for a new message, and return the selection card."""
        started = time.monotonic()
        chosen = await select_tools(
            permitted=self.permitted, dialogue=dialogue, previous=self.offered, max_tools=self._room
        )
        self.offered, self.rank_of = [tool.name for tool in chosen.tools], chosen.rank_of
        return {
            "tools_on": self.permitted.tools_on,
            "mode": chosen.mode,
            "fallback": chosen.fallback,
            "sent": len(chosen.tools),
            "permitted": len(self.permitted.tools),
            "tokens_sent": sum(spec.tokens for spec in self.specs()),
            "tokens_unfiltered": self.permitted.tokens,
            "milliseconds": milliseconds(started),
            "ranks": [ranked._asdict() for ranked in chosen.ranks],
        }

    def keep(self, card: dict[str, Any] | None) -> None:
        """After an approval the offer stands, with the ranks on the card that it was made with."""
        self.rank_of = {row["name"]: row["rank"] for row in (card or {}).get("ranks", ())}.get

    async def find(self, query: str) -> Result:
        """Run `find_tools`. What it finds is offered from the next round."""
        found = await find_tools(permitted=self.permitted, query=query, offered=self.offered)
        if not found:
            return Result(Call.State.DONE, "No further tool matches. Use those that you have.")
        names = [tool.name for tool in found]
        self.offered = [*(name for name in self.offered if name not in names), *names][
            -self._room :
        ]
        await db.run_with_retries(self.save)  # The next round may belong to another turn.
        return Result(Call.State.DONE, f"You can now call: {', '.join(names)}.")
