"""Separates a leading <think>...</think> from the answer, for servers that don't do so."""

import re
from collections.abc import Callable

from assistant.providers.reply import Reply

OPEN, CLOSE = "<think>", "</think>"
_CLOSING = re.compile(f"{CLOSE}[\r\n]|(?<=[\n.!?。]){CLOSE}")


class ThinkTags:
    """Splits the text given to `feed` into reasoning and answer.

    A leading <think> opens the reasoning. Some chat templates put that tag in the prompt, so a
    first </think> outside code also ends reasoning, if it starts or ends a line, or directly
    follows the end of a sentence.
    """

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._held = ""  # May be the start of a tag.
        self._tail = ""  # The end of what was last said.
        self.feed: Callable[[str], None] = self._before

    def flush(self) -> None:
        (self._reply.think if self.feed == self._inside else self._reply.say)(self._held)

    def _before(self, delta: str) -> None:
        text = self._held + delta
        start = text.lstrip()
        if start.startswith(OPEN):
            self._go_on(self._inside, start.removeprefix(OPEN))
        elif OPEN.startswith(start) and len(text) < 100:
            self._held = text
        else:
            self._go_on(self._reply.say if self._reply.reasoning else self._unopened, text)

    def _unopened(self, delta: str) -> None:
        text = self._tail + delta
        if not (closing := _CLOSING.search(text)):
            self._tail = text[-len(CLOSE) - 1 :]
            return self._reply.say(delta)
        cut = closing.end() - len(self._tail)
        self._reply.say(delta[:cut])
        said = self._reply.text
        if OPEN not in said and said.count("`") % 2 == 0:
            self._reply.take_text_as_reasoning(without=closing[0])
            return self._go_on(self._skipping_line_breaks, delta[cut:])
        self._go_on(self._reply.say, delta[cut:])

    def _skipping_line_breaks(self, delta: str) -> None:
        if text := delta.lstrip("\r\n"):
            self._go_on(self._reply.say, text)

    def _inside(self, delta: str) -> None:
        thought, closed, rest = (self._held + delta).partition(CLOSE)
        before, bracket, after = thought.rpartition("<")
        self._held = bracket + after if bracket and CLOSE.startswith(bracket + after) else ""
        self._reply.think(before if self._held and not closed else thought)
        if closed:
            self._go_on(self._reply.say, rest)

    def _go_on(self, feed: Callable[[str], None], text: str) -> None:
        self.feed, self._held = feed, ""
        feed(text)
