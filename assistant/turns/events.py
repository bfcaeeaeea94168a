"""The events of a turn. Each API encodes them for its own clients, and Redis gets them as JSON."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args
from uuid import UUID

import orjson

from assistant.conversations.representation import PublicMessage, public_call
from assistant.models import Conversation, Turn
from assistant.providers.reply import Listener
from tools.calls.arguments import Draft
from tools.models import Call

NO_DATABASE = "The database is unreachable. Your message is kept; retry in a minute."

# The parts of a reply. "thinking" is the stretch that holds the "reasoning" text.
Part = Literal["thinking", "reasoning", "text", "call"]


class Started(NamedTuple):
    thread: str
    turn: str
    about: dict[str, Any] | None = None  # The conversation's title, and when it was updated.


class PartOpened(NamedTuple):
    part: Part
    id: str  # The reply's, or for a call its own.
    tool: str = ""
    reply: str = ""


class Delta(NamedTuple):
    part: Part
    id: str
    text: str


class PartClosed(NamedTuple):
    part: Part
    id: str


class CallEnded(NamedTuple):
    id: str
    result: str


class Report(NamedTuple):
    """An event with extra information for the page, such as a call's state. See docs/api.md."""

    name: str
    value: Any


class Snapshot(NamedTuple):
    """An event with the whole stored conversation, for a client whose live events are gone."""

    messages: list[PublicMessage]


class Finished(NamedTuple):
    thread: str
    turn: str
    was_stopped: bool = False
    questions: dict[str, str] = {}  # What each call that waits asks of the user, by its id.


class Failed(NamedTuple):
    message: str


Event = (
    Started | PartOpened | Delta | PartClosed | CallEnded | Report | Snapshot | Finished | Failed
)
_TYPES: dict[str, Callable[..., Event]] = {kind.__name__: kind for kind in get_args(Event)}


def to_json(event: Event) -> bytes:
    return orjson.dumps((type(event).__name__, *event))


def from_json(data: bytes) -> Event:
    kind, *fields = orjson.loads(data)
    return _TYPES[kind](*fields)


def started(thread: UUID | str, turn: Turn, conversation: Conversation | None) -> Started:
    about = {"title": conversation.title, "updated": conversation.updated} if conversation else None
    return Started(str(thread), str(turn.pk), about)


def ended(thread: UUID | str, turn: Turn, waiting: Sequence[Call]) -> Finished | Failed:
    """Build the final event of a turn: Failed, or Finished with any calls that wait."""
    if turn.state == Turn.State.FAILED:
        return Failed(turn.error)
    questions = {str(call.id): _question(call) for call in waiting}
    return Finished(str(thread), str(turn.pk), turn.state == Turn.State.CANCELLED, questions)


def call_changed(call: Call) -> Iterator[Event]:
    """Yield the events that report a call's new state, and its result if it has ended."""
    yield Report("call", public_call(call))
    if call.state not in Call.OPEN:
        yield CallEnded(str(call.id), call.result)


class ReplyEvents(Listener):
    """Emits the events of one reply as the model writes it."""

    def __init__(
        self, id: UUID, *, emit: Callable[[Event], None], watch: Callable[[Draft], None]
    ) -> None:
        self._id, self._publish, self._watch = str(id), emit, watch
        self.first_output_at = 0.0
        self._speaking = self._thinking = False
        self._calls: list[str] = []

    def on_reading(self, read: int, total: int) -> None:
        self._publish(Report("reading", {"read": read, "total": total}))

    def on_reasoning(self, delta: str) -> None:
        if not self._thinking:
            self._thinking = True
            self._emit(PartOpened("thinking", self._id))
            self._emit(PartOpened("reasoning", self._id))
        self._emit(Delta("reasoning", self._id, delta))

    def on_text(self, delta: str) -> None:
        self._stop_thinking()
        if not self._speaking:
            self._speaking = True
            self._emit(PartOpened("text", self._id))
        self._emit(Delta("text", self._id, delta))

    def on_text_was_reasoning(self, text: str) -> None:
        self._emit(Report("reasoning", {"id": self._id, "text": text}))

    def on_call(self, draft: Draft) -> None:
        self._stop_thinking()
        self._calls.append(str(draft.id))
        self._emit(PartOpened("call", str(draft.id), draft.name, self._id))

    def on_arguments(self, draft: Draft, fragment: str) -> None:
        self._emit(Delta("call", str(draft.id), fragment))
        self._watch(draft)

    def close(self) -> None:
        """Emit an end event for each of the reply's open parts: reasoning, text and tool calls."""
        self._stop_thinking()
        if self._speaking:
            self._emit(PartClosed("text", self._id))
        for call in self._calls:
            self._emit(PartClosed("call", call))

    def _emit(self, event: Event) -> None:
        self.first_output_at = self.first_output_at or time.monotonic()
        self._publish(event)

    def _stop_thinking(self) -> None:
        if self._thinking:
            self._thinking = False
            self._emit(PartClosed("reasoning", self._id))
            self._emit(PartClosed("thinking", self._id))


def _question(call: Call) -> str:
    approvers = " and ".join(call.approvers)
    if call.confirmed_at:
        return f"The call to {call.name} waits for {approvers}. You can still withdraw it."
    if approvers:
        return f"Ask {approvers} to approve the call to {call.name}?"
    if call.paused:
        return f"{call.get_paused_display()}. Go on with the call to {call.name}?"
    return f"Approve the call to {call.name}?"
