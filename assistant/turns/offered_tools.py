"""The tools that the model reads during one turn, and the selection card that reports on them."""

import time
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db import transaction

from assistant.models import Conversation
from assistant.providers.model import ChatModel
from selection.directory import directory_of
from selection.finding import FIND_TOOLS, find_tools
from selection.offer import Limits, Offer, Utterance, fit, select_tools
from tools import db
from tools.calls.execution import Result
from tools.code.spec import RUN_CODE, code_tools
from tools.models import Call, Tool
from tools.permissions import Permitted
from tools.schemas.spec import ToolSpec, estimate_tokens

FINDER = Tool(name=FIND_TOOLS.name, input_schema=FIND_TOOLS.schema, read_only=True)
DIRECTORY_HEADING = "\n\nAll your tools, by group. Load or list them with find_tools.\n"


class OfferedTools:
    def __init__(self, conversation: Conversation, model: ChatModel) -> None:
        self.built_in = {FINDER.name: FINDER} | code_tools()
        self.permitted = Permitted()  # The turn renews this before every round.
        self.offered: list[str] = conversation.offered
        self.card: dict[str, Any] = {}  # Kept up to date as tools are loaded.
        self._conversation, self._saved = conversation, self.offered
        self._chosen = Offer([])
        limits = Limits.for_model(
            max_tools=model.max_tools - len(self.built_in),
            context_tokens=model.context_tokens,
            is_local=model.is_local,
        )
        self._is_local = model.is_local
        code_tokens = RUN_CODE.tokens if RUN_CODE.name in self.built_in else 0
        self._limits = limits._replace(schema_tokens=limits.schema_tokens - code_tokens)

    def specs(self) -> list[ToolSpec]:
        """The tools to send now: those offered, less any that were revoked since."""
        chosen = [self.permitted.tools[name].spec for name in self._sent()]
        fixed = [*self._code(), FIND_TOOLS] if self._leaves_some_out() else self._code()
        # A local model's cache holds up to the first token that differs.
        return fixed + chosen if self._is_local else chosen + fixed

    def directory(self) -> str:
        """The names of all permitted tools, to end the system prompt. Empty if all are sent."""
        if not self._leaves_some_out():
            return ""
        return DIRECTORY_HEADING + directory_of(self.permitted).text(self._limits.directory_tokens)

    def rank_of(self, name: str) -> int | None:
        return self._chosen.rank_of(name)

    async def select(self, dialogue: Sequence[Utterance], *, continued: bool) -> dict[str, Any]:
        """Rank the tools for the latest message, choose among them, and return the card.

        A turn that is `continued` after an approval keeps the tools that the model had.
        """
        started = time.monotonic()
        self._chosen = await select_tools(
            permitted=self.permitted,
            dialogue=dialogue,
            previous=self.offered,
            limits=self._limits,
            user_id=self._conversation.user_id,
        )
        if continued:
            fitting = fit(self.permitted, self.offered, self._limits)  # The model may be another.
            self.offered = [name for name in self.offered if name in fitting]
        else:
            self.offered = [tool.name for tool in self._chosen.tools]
        self.card = {
            "tools_on": self.permitted.tools_on,
            "mode": settings.TOOLCRIB_SELECTION,
            "fallback": "" if continued else self._chosen.fallback,
            "continued": continued,
            "milliseconds": round((time.monotonic() - started) * 1000, 1),
            "loaded": [],
            "loading_rounds": 0,
        }
        self._update_card()
        return self.card

    async def find(self, arguments: dict[str, Any]) -> Result:
        """Run `find_tools`. What it finds is offered from the next round."""
        found = await find_tools(
            permitted=self.permitted,
            offered=self.offered,
            listing_tokens=2 * self._limits.directory_tokens,
            user_id=self._conversation.user_id,
            **arguments,
        )
        names = [tool.name for tool in found.tools]
        fitting = await self._load(names)
        lines = []
        if loaded := [name for name in names if name in fitting]:
            lines.append(f"You can now call: {', '.join(loaded)}.")
        if left_out := [name for name in names if name not in fitting]:
            lines.append(f"There was no room in your context for: {', '.join(left_out)}.")
        return Result(Call.State.DONE, "\n".join(lines + found.notes))

    async def note_calls(self, calls: Sequence[Call]) -> None:
        """Load the tools that a reply called wrongly without their schemas.

        A round that did nothing but that, or call `find_tools`, is counted as spent on loading.
        """
        invalid = (call.name for call in calls if call.state == Call.State.INVALID)
        guessed = [n for n in invalid if n in self.permitted.tools and n not in self.offered]
        if calls and all(call.name in (FINDER.name, *guessed) for call in calls):
            self.card["loading_rounds"] += 1
        if guessed:
            await self._load(guessed)

    def save(self) -> None:
        """Remember the offer for the conversation's next turn."""
        conversation, offered = self._conversation, self.offered
        if offered != self._saved:
            conversation.offered = offered
            Conversation.objects.filter(pk=conversation.pk).update(offered=offered)
            transaction.on_commit(lambda: setattr(self, "_saved", offered))

    async def _load(self, names: Sequence[str]) -> set[str]:
        """Add tools to the offer, and return all that it then holds.

        If room is short, those chosen for the message make way first, from the last.
        """
        loaded = self.card["loaded"]
        fitting = fit(self.permitted, [*names, *reversed(loaded), *self.offered], self._limits)
        added = [n for n in dict.fromkeys(names) if n in fitting and n not in self.offered]
        if added:
            self.offered = [name for name in self.offered if name in fitting] + added
            self.card["loaded"] = list(dict.fromkeys(loaded + added))
            self._update_card()
            await db.run_with_retries(self.save)  # The next round may belong to another turn.
        return fitting

    def _sent(self) -> list[str]:
        return [name for name in self.offered if name in self.permitted.tools]

    def _code(self) -> list[ToolSpec]:
        return [RUN_CODE] if self.permitted.tools and RUN_CODE.name in self.built_in else []

    def _leaves_some_out(self) -> bool:
        return len(self._sent()) < len(self.permitted.tools)

    def _update_card(self) -> None:
        sent, directory = self._sent(), estimate_tokens(self.directory())
        self.card |= {
            "sent": len(sent),
            "permitted": len(self.permitted.tools),
            "tokens_sent": sum(spec.tokens for spec in self.specs()) + directory,
            "tokens_directory": directory,
            "tokens_unfiltered": self.permitted.tokens + sum(spec.tokens for spec in self._code()),
            "ranks": [ranked._asdict() for ranked in self._chosen.ranks(sent)],
        }
