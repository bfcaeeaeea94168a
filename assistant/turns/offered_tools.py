"""Choosing which tools' schemas a turn sends to the model, and reporting that on a card."""

import time
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.conf import settings

from assistant.models import Conversation
from assistant.providers.call_tool import CALL_TOOL, UNWRAPPED_SCHEMA
from assistant.providers.context import needs_new_cut, tokens_in
from assistant.providers.model import ChatModel
from assistant.providers.prompt import Prompt, UserMessage
from assistant.turns import briefing
from assistant.turns.history import Branch, dialogue_of
from assistant.turns.tool_log import Entry, History, ToolLog
from selection.directory import directory_of
from selection.finding import FIND_TOOLS, find_tools
from selection.offer import SIZE, Limits, Offer, fit, select_tools
from tools import db
from tools.calls.execution import Result
from tools.code.spec import RUN_CODE, code_tools
from tools.models import Call, Tool
from tools.permissions import Permitted
from tools.schemas.spec import ToolSpec, estimate_tokens

FINDER = Tool(name=FIND_TOOLS.name, input_schema=FIND_TOOLS.schema, read_only=True)
# Only a malformed call of `call_tool` reaches the gate under that name, to be told what is wrong.
MALFORMED = Tool(name=CALL_TOOL.name, input_schema=UNWRAPPED_SCHEMA, read_only=True)
DIRECTORY_HEADING = "All your tools, by group. Load or list them with find_tools.\n"
# The tokens that a restart must shed, when the provider's cache is lost anyway and when it is not.
# A restart also costs Claude its earlier thinking, so it waits well past the point where it pays.
SHED_IF_UNCACHED, SHED_IF_CACHED = 2_000, 150_000


class OfferedTools:
    def __init__(self, conversation: Conversation, model: ChatModel, system_prompt: str) -> None:
        code = code_tools()
        self.built_in = {FINDER.name: FINDER} | code
        self.permitted = Permitted()  # The turn renews this before every round.
        self.log = ToolLog([])
        self.card: dict[str, Any] = {}  # Kept up to date as tools are loaded.
        self._conversation, self._user = conversation, conversation.workspace.user
        self._model, self._system_prompt = model, system_prompt
        self._chosen = Offer([])
        self._loaded: list[str] = []  # By the model, since the user's last message.
        limits = Limits.for_model(
            max_tools=model.max_tools - len(self.built_in) - 1,  # One is for `call_tool`.
            context_tokens=model.context_tokens,
            is_local=model.is_local,
        )
        code_tokens = RUN_CODE.tokens if code else 0
        self._limits = limits._replace(schema_tokens=limits.schema_tokens - code_tokens)

    @property
    def held(self) -> list[str]:
        """The names of the tools that the model has been given, and that are still permitted."""
        return [name for name in self.log.names if name in self.permitted.tools]

    def rank_of(self, name: str) -> int | None:
        return self._chosen.rank_of(name)

    async def select(self, branch: Branch, *, continued: bool) -> dict[str, Any]:
        """Choose the tools to offer for the latest message, and return the selection card's data.

        A retry, or a turn that is `continued` after an approval, keeps the tools that it had.
        """
        started, history, self.log = time.monotonic(), branch.messages, ToolLog(branch.tools)
        before = self.held
        self._chosen = await select_tools(
            permitted=self.permitted,
            dialogue=dialogue_of(history),
            previous=before if self._replaces else (),
            limits=self._limits,
            user_id=self._user.pk,
        )
        asked = max(n for n, message in enumerate(history) if isinstance(message, UserMessage))
        later = (entry for entry in self.log.entries[asked + 1 :] if not entry.is_restart)
        self._loaded = [name for entry in later for name in entry.names]
        is_new = asked == len(history) - 1 and not self.log.entries[-1].names
        self.card = {
            "tools_on": self.permitted.tools_on,
            "mode": settings.TOOLCRIB_SELECTION,
            "fallback": "" if continued else self._chosen.fallback,
            "continued": continued,
            "loaded": [],
            "loading_rounds": 0,
            "shed": False,
            "calls": 0,
            "missed": [],
        }
        self._give_chosen(is_new=is_new)
        if is_new and branch.has_lost_cache(self._model):
            self._shed(history, at_least=SHED_IF_UNCACHED)
        self.card["added"] = len(set(self.held) - set(before))
        self._update_card()
        self.card["milliseconds"] = round((time.monotonic() - started) * 1000, 1)
        return self.card

    def prompt(self, history: History) -> Prompt:
        """Build the next request's prompt, first dropping old tools and results if that pays."""
        prompt = self._prompt(history, self.log)
        tokens = tokens_in(prompt)
        at_least = SHED_IF_UNCACHED if needs_new_cut(prompt, tokens) else SHED_IF_CACHED
        if tokens > at_least and self._shed(history, at_least=at_least):
            self._update_card()
            prompt = self._prompt(history, self.log)
        self.built_in = {FINDER.name: FINDER} | code_tools()
        if prompt.may_add_tools:
            self.built_in[MALFORMED.name] = MALFORMED
        return prompt

    async def find(self, arguments: dict[str, Any]) -> Result:
        """Run the model's `find_tools` call, and offer it the tools that are found."""
        found = await find_tools(
            permitted=self.permitted,
            offered=self.held,
            listing_tokens=2 * self._limits.directory_tokens,
            user_id=self._user.pk,
            **arguments,
        )
        names = [tool.name for tool in found.tools]
        held = await self._load(names)
        lines = []
        if loaded := [name for name in names if name in held]:
            lines.append(f"You can now call: {', '.join(loaded)}.")
        if left_out := [name for name in names if name not in held]:
            lines.append(f"There was no room in your context for: {', '.join(left_out)}.")
        return Result(Call.State.DONE, "\n".join(lines + found.notes))

    async def note_reply(self, id: UUID, calls: Sequence[Call]) -> None:
        """Count a reply's calls for the tool selection card, and load the tools that it guessed.

        A tool is guessed if the model called it with invalid arguments before it had the schema. A
        round with only such calls, or calls of `find_tools`, is counted as spent on loading.
        """
        self.log.entries.append(Entry(id))
        held = set(self.held)
        called = [call for call in calls if call.name in self.permitted.tools]
        self.card["calls"] += len(called)
        missed = [call.name for call in called if self._was_missed(call.name, held)]
        self.card["missed"] = self.card["missed"] + missed
        guessed = [c.name for c in called if c.state == Call.State.INVALID and c.name not in held]
        if calls and all(call.name in (FINDER.name, *guessed) for call in calls):
            self.card["loading_rounds"] += 1
        if guessed:
            await self._load(guessed)

    def save(self) -> None:
        """Save, on the conversation's messages, which tools were added since the last save."""
        self.log.save()

    @property
    def _replaces(self) -> bool:
        """Whether offering a new tool means replacing the prompt's tool list, not appending."""
        return self._model.added_tools == "replace" or CALL_TOOL.name in self.permitted.tools

    def _was_missed(self, name: str, held: set[str]) -> bool:
        """Whether selection had not offered this tool or, in shadow mode, would not have."""
        is_beyond = self.card["mode"] == "shadow" and (self.rank_of(name) or 0) > SIZE
        return is_beyond or name not in held or name in self._loaded

    def _give_chosen(self, *, is_new: bool) -> None:
        chosen, held = [tool.name for tool in self._chosen.tools], self.held
        # If everything is sent and one tool is new, the prompt would gain a directory anyway.
        is_all = len(chosen) == len(self.permitted.tools) and not self._chosen.fallback
        if not held or (is_new and (self._replaces or is_all)):
            if set(chosen) != set(held):
                self.log.restart(chosen)
        else:
            self._add(self._chosen.to_add if is_new else [])

    def _add(self, names: Sequence[str]) -> None:
        """Offer these tools to the model too. If they don't fit, keep only the tools in use."""
        held = self.held
        wanted = list(dict.fromkeys([*held, *names]))
        if len(fit(self.permitted, wanted, self._limits)) < len(wanted):
            self._restart(self._in_use(first=names))
        elif lacking := wanted[len(held) :]:
            self.log.add(lacking)

    def _in_use(self, *, first: Sequence[str] = ()) -> list[str]:
        """The names of the tools to keep when the offered list is rebuilt.

        As many as fit: `first`, then those that the model loaded, then those selected.
        """
        wanted = [*first, *reversed(self._loaded), *(tool.name for tool in self._chosen.tools)]
        fitting = fit(self.permitted, wanted, self._limits)
        return [name for name in dict.fromkeys([*self.held, *wanted]) if name in fitting]

    def _shed(self, history: History, *, at_least: int) -> bool:
        """Drop old tools and long results, if that saves `at_least` tokens.

        Return whether it did.
        """
        names = self._in_use()
        now, then = (self._prompt(history, log) for log in (self.log, self.log.restarted(names)))
        pays = tokens_in(now) - tokens_in(then) >= at_least
        if pays:
            self._restart(names)
        return pays

    def _restart(self, names: Sequence[str]) -> None:
        self.log.restart(names)
        self.card["shed"] = True

    async def _load(self, names: Sequence[str]) -> list[str]:
        """Offer the tools that the model asked for, and return the names of all that it now has."""
        before = self.held
        self._add(names)
        held = self.held
        loaded = [name for name in held if name in names and name not in before]
        self._loaded += loaded
        self.card["loaded"] = self.card["loaded"] + loaded
        self._update_card()
        await db.run_with_retries(self.save)  # The next round may belong to another turn.
        return held

    def _prompt(self, history: History, log: ToolLog) -> Prompt:
        """Build a prompt from the history, the system prompt and the tools in the log.

        What conversations have in common comes first, so that they share its place in the cache.
        """
        declared = self._specs(log.names if self._replaces else log.entries[log.start].names)
        messages = history if self._replaces else log.with_additions(history, self._specs)
        fixed, directory = self._code(), self._directory(log)
        if fixed:  # Only code can read the rest of a previewed result.
            messages = log.with_previews(messages)
        formats = briefing.about_formats(self._conversation)
        system = [self._system_prompt, formats, *briefing.about_tools(self.permitted)]
        if directory and self._model.is_local:  # Its template puts the system prompt first.
            fixed, system = [*fixed, FIND_TOOLS], [*system, directory]
        elif directory:
            fixed = [*fixed, briefing.finder_spec(directory)]
        system += [briefing.about_user(self._user), briefing.from_client(self._conversation)]
        return Prompt(
            self._model,
            "\n\n".join(filter(None, system)),
            [*fixed, *declared],
            messages,
            cache_key=f"user-{self._user.pk}",
            shared_tools=len(fixed) if directory else 0,
            may_add_tools=bool(directory) and not self._replaces,
        )

    def _specs(self, names: Iterable[str]) -> list[ToolSpec]:
        tools = self.permitted.tools
        return [briefing.marked_spec(tools[name]) for name in names if name in tools]

    def _code(self) -> list[ToolSpec]:
        return [RUN_CODE] if self.permitted.tools and RUN_CODE.name in self.built_in else []

    def _directory(self, log: ToolLog) -> str:
        """The text that lists all permitted tools by name, or "" if all are already declared."""
        if self.permitted.tools.keys() <= set(log.entries[log.start].names):
            return ""
        return DIRECTORY_HEADING + directory_of(self.permitted).text(self._limits.directory_tokens)

    def _update_card(self) -> None:
        held, directory = self.held, estimate_tokens(self._directory(self.log))
        code = sum(spec.tokens for spec in self._code())
        finder = directory and directory + FIND_TOOLS.tokens
        self.card |= {
            "sent": len(held),
            "permitted": len(self.permitted.tools),
            "tokens_sent": sum(self.permitted.tools[name].tokens for name in held) + code + finder,
            "tokens_directory": directory,
            "tokens_unfiltered": self.permitted.tokens + code,
            "ranks": [ranked._asdict() for ranked in self._chosen.ranks(held)],
        }
