"""Separates a leading <think>...</think> from the answer, for servers that don't do so."""

from collections.abc import Callable

from assistant.providers.reply import Reply

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """Splits the text given to `feed` into reasoning and answer. Only a leading tag counts."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._held = ""  # May be the start of a tag.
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
