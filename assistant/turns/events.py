"""A turn told as AG-UI events."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import UUID

from assistant.conversations.representation import PublicCall, public_call, public_messages
from assistant.models import Conversation, Turn
from assistant.providers.reply import Listener
from tools.calls.arguments import Draft
from tools.models import Call

Event = dict[str, Any]

NO_DATABASE = "The database is unreachable. Your message is kept; retry in a minute."
_DECISION = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "reason": {"type": "string"},
    },
    "required": ["approved"],
}


def run_started(thread_id: UUID | str, turn: Turn, conversation: Conversation | None) -> Event:
    event: Event = {"type": "RUN_STARTED", "threadId": thread_id, "runId": turn.pk}
    if conversation:
        event["metadata"] = {"title": conversation.title, "updated": conversation.updated}
    return event


def run_failed(message: str) -> Event:
    return {"type": "RUN_ERROR", "message": message}


def run_ended(thread_id: UUID | str, turn: Turn, waiting: Sequence[Call]) -> Event:
    if turn.state == Turn.State.FAILED:
        return run_failed(turn.error)
    outcome: Event = {"type": "cancelled" if turn.state == Turn.State.CANCELLED else "success"}
    if waiting:
        outcome = {"type": "interrupt", "interrupts": [_interrupt(call) for call in waiting]}
    return run_finished(thread_id, turn, outcome)


def run_finished(thread_id: UUID | str, turn: Turn, outcome: Event) -> Event:
    return {"type": "RUN_FINISHED", "threadId": thread_id, "runId": turn.pk, "outcome": outcome}


def custom(name: str, value: object) -> Event:
    return {"type": "CUSTOM", "name": f"toolcrib.{name}", "value": value}


def call_changed(call: Call) -> Iterator[Event]:
    public = public_call(call)
    yield custom("call", public)
    if call.state not in Call.OPEN:
        result = _result(public)
        yield {"type": "TOOL_CALL_RESULT", "messageId": result.pop("id"), **result}


def snapshot(conversation: Conversation) -> Event:
    """The stored conversation, for a client whose live events are gone."""
    messages: list[Event] = []
    for message in public_messages(conversation):
        messages.append({"id": message["id"], "role": message["role"], "content": message["text"]})
        if calls := message["calls"]:
            messages[-1]["toolCalls"] = [_request(call) for call in calls]
            messages += [_result(call) for call in calls if call["state"] not in Call.OPEN]
    return {"type": "MESSAGES_SNAPSHOT", "messages": messages}


class ReplyEvents(Listener):
    """Tells one reply as it is written, and closes whatever it opened."""

    def __init__(
        self, id: UUID, *, emit: Callable[[Event], None], watch: Callable[[Draft], None]
    ) -> None:
        self._id, self._reasoning_id = str(id), f"{id}-reasoning"
        self._publish, self._watch = emit, watch
        self.first_output_at = 0.0
        self._speaking = self._thinking = False
        self._calls: list[UUID] = []

    def on_reading(self, read: int, total: int) -> None:
        self._publish(custom("reading", {"read": read, "total": total}))

    def on_reasoning(self, delta: str) -> None:
        about = {"messageId": self._reasoning_id}
        if not self._thinking:
            self._thinking = True
            self._emit({"type": "REASONING_START", **about})
            self._emit({"type": "REASONING_MESSAGE_START", **about, "role": "reasoning"})
        self._emit({"type": "REASONING_MESSAGE_CONTENT", **about, "delta": delta})

    def on_text(self, delta: str) -> None:
        self._stop_thinking()
        if not self._speaking:
            self._speaking = True
            self._emit({"type": "TEXT_MESSAGE_START", "messageId": self._id, "role": "assistant"})
        self._emit({"type": "TEXT_MESSAGE_CONTENT", "messageId": self._id, "delta": delta})

    def on_call(self, draft: Draft) -> None:
        self._stop_thinking()
        self._calls.append(draft.id)
        call = {"toolCallId": draft.id, "toolCallName": draft.name, "parentMessageId": self._id}
        self._emit({"type": "TOOL_CALL_START", **call})

    def on_arguments(self, draft: Draft, fragment: str) -> None:
        self._emit({"type": "TOOL_CALL_ARGS", "toolCallId": draft.id, "delta": fragment})
        self._watch(draft)

    def close(self) -> None:
        self._stop_thinking()
        if self._speaking:
            self._emit({"type": "TEXT_MESSAGE_END", "messageId": self._id})
        for call in self._calls:
            self._emit({"type": "TOOL_CALL_END", "toolCallId": call})

    def _emit(self, event: Event) -> None:
        self.first_output_at = self.first_output_at or time.monotonic()
        self._publish(event)

    def _stop_thinking(self) -> None:
        if self._thinking:
            self._thinking = False
            self._emit({"type": "REASONING_MESSAGE_END", "messageId": self._reasoning_id})
            self._emit({"type": "REASONING_END", "messageId": self._reasoning_id})


def _interrupt(call: Call) -> Event:
    return {
        "id": call.id,
        "toolCallId": call.id,
        "reason": "tool_call",
        "message": _question(call),
        "responseSchema": _DECISION,
    }


def _question(call: Call) -> str:
    approvers = " and ".join(call.approvers)
    if call.confirmed_at:
        return f"The call to {call.name} waits for {approvers}. You can still withdraw it."
    if approvers:
        return f"Ask {approvers} to approve the call to {call.name}?"
    return f"Approve the call to {call.name}?"


def _request(call: PublicCall) -> Event:
    function = {"name": call["name"], "arguments": call["written"]}
    return {"id": call["id"], "type": "function", "function": function}


def _result(call: PublicCall) -> Event:
    id = call["id"]
    return {"id": f"{id}-result", "role": "tool", "toolCallId": id, "content": call["result"]}
