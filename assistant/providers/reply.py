"""A model's reply as it streams in: text, reasoning, tool calls and token counts."""

import re
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any

from django.conf import settings

from tools.calls.arguments import Draft
from tools.db import storable

_SURROGATE = re.compile("[\ud800-\udfff]")


class Stop(StrEnum):
    COMPLETE = "complete"  # The only ending after which a call may run.
    PAUSED = "paused"  # The provider wants the reply sent back, to go on.
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    FAILED = "failed"


class ProviderError(Exception):
    """A model request failed and won't be retried. The message is safe to show to users."""


@dataclass
class Usage:
    input_tokens: int = 0  # Cache reads and writes included.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    is_estimate: bool = False  # Some of it is ours, since the provider never said.
    cost: Decimal | None = None  # In US dollars, if the provider said what it charged.


class Listener:
    """Receives each piece of a streamed reply. No delta is empty or has a lone surrogate."""

    def on_reading(self, read: int, total: int) -> None:
        """Called when the server reports how many of the prompt's tokens it has processed."""

    def on_text_was_reasoning(self, text: str) -> None:
        """Called when all the text so far turns out to have been reasoning."""

    def on_text(self, delta: str) -> None: ...
    def on_reasoning(self, delta: str) -> None: ...
    def on_call(self, draft: Draft) -> None: ...
    def on_arguments(self, draft: Draft, fragment: str) -> None: ...


class Reply:
    def __init__(self, listener: Listener | None = None) -> None:
        self.listener = listener or Listener()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self.drafts: list[Draft] = []
        self.stop = Stop.FAILED  # Until the provider says otherwise.
        self.usage = Usage()
        self.native: dict[str, Any] = {}
        self.notices: list[str] = []  # What was left out because the provider refused it.
        self.is_from_ollama = False
        self.real_names: dict[str, str] = {}  # Of tools that were sent under an alias.
        self._room = settings.TOOLCRIB_MAX_REPLY_CHARACTERS
        self._halves: dict[Draft | str, str] = {}  # First halves of surrogate pairs.

    @property
    def text(self) -> str:
        return "".join(self._text)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    @property
    def has_begun(self) -> bool:
        return bool(self._text or self._reasoning or self.drafts)

    def say(self, delta: str) -> None:
        if delta := self._admit(delta, "text"):
            self._text.append(delta)
            self.listener.on_text(delta)

    def think(self, delta: str) -> None:
        if delta := self._admit(delta, "reasoning"):
            self._reasoning.append(delta)
            self.listener.on_reasoning(delta)

    def take_text_as_reasoning(self, *, without: str) -> None:
        """Reclassify the reply's text so far as reasoning, removing the suffix `without`."""
        self._reasoning.append(self.text.removesuffix(without))
        self._text.clear()
        self.listener.on_text_was_reasoning(self._reasoning[-1])

    def open_call(self, name: str) -> Draft:
        if len(self.drafts) >= settings.TOOLCRIB_MAX_REPLY_CALLS:
            raise ProviderError(
                f"The model made more than {len(self.drafts)} calls at once, so none was run. "
                "Ask for less at a time."
            )
        draft = Draft(self.real_names.get(name) or storable(name))
        self.drafts.append(draft)
        self.listener.on_call(draft)
        return draft

    def write(self, draft: Draft, fragment: str) -> None:
        if fragment := self._admit(fragment, draft):
            draft.write(fragment)
            self.listener.on_arguments(draft, fragment)

    def end(self, stop: Stop) -> None:
        for draft in self.drafts:
            if half := self._halves.pop(draft, ""):
                self.write(draft, _escaped(half))
        self.stop = stop

    def _admit(self, delta: str, channel: Draft | str) -> str:
        """Count a streamed piece against the reply's size limit, and return it as valid Unicode.

        Half of a surrogate pair is held back until the channel's next piece.
        """
        self._room -= len(delta)
        if self._room < 0:
            limit = settings.TOOLCRIB_MAX_REPLY_CHARACTERS
            raise ProviderError(f"The reply passed {limit:,} characters. Ask for less at a time.")
        if not self._halves and (delta.isascii() or not _SURROGATE.search(delta)):
            return delta
        delta = self._halves.pop(channel, "") + delta
        if "\ud800" <= delta[-1:] <= "\udbff":
            delta, self._halves[channel] = delta[:-1], delta[-1]
        delta = delta.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        # In arguments, a replacement character would run as a value that the model never wrote.
        return _escaped(delta) if isinstance(channel, Draft) else storable(delta)


def _escaped(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
