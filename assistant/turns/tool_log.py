"""Which tools a conversation's model was given after each message, so that its prompt only grows.

A conversation starts with some tools declared, and later ones are added where they were first
needed. A restart declares tools anew. It sheds the earlier ones, and shortens old results.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from assistant.models import Message
from assistant.providers.prompt import AssistantMessage, UserMessage
from tools.schemas.spec import ToolSpec

History = list[UserMessage | AssistantMessage]

WHOLE_EXCHANGES = 2  # At a restart, the results of this many latest exchanges stay whole.


class Entry(NamedTuple):
    """The tools that the model was given after one message."""

    message: UUID
    names: Sequence[str] = ()
    is_restart: bool = False


@dataclass
class ToolLog:
    entries: list[Entry]  # One for each message of the branch, in order.
    _unsaved: dict[UUID, Entry] = field(default_factory=dict)

    @property
    def start(self) -> int:
        """The index of the latest entry that declared the tools afresh, or 0."""
        return max((n for n, entry in enumerate(self.entries) if entry.is_restart), default=0)

    @property
    def names(self) -> list[str]:
        """The names of all tools given to the model since its tools were last replaced."""
        return list(dict.fromkeys(n for entry in self.entries[self.start :] for n in entry.names))

    def add(self, names: Sequence[str]) -> None:
        """Record that the model is given these further tools after the last message."""
        last = self.entries[-1]
        self._set(last._replace(names=[*last.names, *names]))

    def restart(self, names: Sequence[str]) -> None:
        """Record that, from the last message on, these tools replace all earlier ones."""
        self._set(Entry(self.entries[-1].message, names, is_restart=True))

    def restarted(self, names: Sequence[str]) -> "ToolLog":
        """A copy of the log in which these tools replace all earlier ones."""
        copy = ToolLog(list(self.entries))
        copy.restart(names)
        return copy

    def with_additions(
        self, history: History, specs: Callable[[Iterable[str]], list[ToolSpec]]
    ) -> History:
        """Copy the history, attaching each later-added tool to the message where it was added."""
        messages, seen = list(history), set(self.entries[self.start].names)
        for position in range(self.start + 1, len(messages)):
            # A retry can add to a message that later ones on another branch already follow.
            if names := [name for name in self.entries[position].names if name not in seen]:
                seen.update(names)
                messages[position] = messages[position]._replace(added_tools=specs(names))
        return messages

    def with_previews(self, history: History) -> History:
        """Copy the history, replacing old long results with their previews.

        Old means older than the last `WHOLE_EXCHANGES` at the time of the latest restart.
        """
        asked = [n for n, m in enumerate(history[: self.start + 1]) if isinstance(m, UserMessage)]
        old = min(asked[-WHOLE_EXCHANGES:], default=0)
        return [*map(_previewed, history[:old]), *history[old:]]

    def save(self) -> None:
        """Save the log's changed entries on their messages in the database.

        It is safe to repeat.
        """
        for entry in list(self._unsaved.values()):
            stored = Message.objects.filter(id=entry.message)
            stored.update(tools=entry.names, restarts_tools=entry.is_restart)
            transaction.on_commit(partial(self._note_saved, entry))

    def _set(self, entry: Entry) -> None:
        self.entries[-1] = self._unsaved[entry.message] = entry

    def _note_saved(self, entry: Entry) -> None:
        if self._unsaved.get(entry.message) is entry:
            self._unsaved.pop(entry.message, None)


def _previewed(message: UserMessage | AssistantMessage) -> UserMessage | AssistantMessage:
    if isinstance(message, UserMessage):
        return message
    calls = [call._replace(result=call.preview or call.result) for call in message.calls]
    return message._replace(calls=calls)
