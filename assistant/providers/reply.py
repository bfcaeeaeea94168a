"""What a model says in one round. Each wire's reader fills one of these."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from tools.arguments import Draft


class Stop(StrEnum):
    COMPLETE = "complete"  # The only ending after which a call may run.
    PAUSED = "paused"  # The provider wants the reply sent back, to go on.
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    FAILED = "failed"


class ProviderError(Exception):
    """The message says what to do next, holds no secret, and is shown to the user."""


@dataclass
class Usage:
    input_tokens: int = 0  # Cache reads and writes included.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0


class Listener(Protocol):
    """Hears a reply take shape. No delta is empty or holds a lone surrogate."""

    def on_text(self, delta: str) -> None: ...
    def on_reasoning(self, delta: str) -> None: ...
    def on_call(self, draft: Draft) -> None: ...
    def on_arguments(self, draft: Draft, fragment: str) -> None: ...


class Reply:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self.drafts: list[Draft] = []
        self.stop = Stop.FAILED  # Until the provider says otherwise.
        self.usage = Usage()
        self.native: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return "".join(self._text)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    def say(self, delta: str) -> None:
        self._text.append(delta)
        self._listener.on_text(delta)

    def think(self, delta: str) -> None:
        self._reasoning.append(delta)
        self._listener.on_reasoning(delta)

    def open_call(self, name: str) -> Draft:
        draft = Draft(name)
        self.drafts.append(draft)
        self._listener.on_call(draft)
        return draft

    def write(self, draft: Draft, fragment: str) -> None:
        draft.write(fragment)
        self._listener.on_arguments(draft, fragment)
