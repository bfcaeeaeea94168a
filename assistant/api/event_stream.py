"""Sending a turn's events to a client, as AG-UI's server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

import orjson
from django.http import StreamingHttpResponse

from assistant.api.limits import open_streams
from assistant.conversations.representation import PublicMessage
from assistant.turns import events
from assistant.turns.feed import Batch, in_chunks
from tools.models import Call

Json = dict[str, Any]

HEARTBEAT = b": heartbeat\n\n"
_PREFIXES = {"thinking": "REASONING", "reasoning": "REASONING_MESSAGE", "text": "TEXT_MESSAGE"}
_ROLES = {"thinking": {}, "reasoning": {"role": "reasoning"}, "text": {"role": "assistant"}}
_DECISION = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "reason": {"type": "string"},
        "onFailure": {"enum": ["wait", "continue"]},
    },
    "required": ["approved"],
}


class EventStream(StreamingHttpResponse):
    """A response that streams a turn's events, counted against the user's limit on streams."""

    is_async = True
    streaming_content: Any = None  # Frames are bytes already, so they skip Django's conversion.

    def __init__(self, frames: AsyncIterator[bytes]) -> None:
        headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
        super().__init__(frames, content_type="text/event-stream", headers=headers)

    def __aiter__(self) -> AsyncIterator[bytes]:
        frames: AsyncIterator[bytes] = self.streaming_content
        return frames


def frame(value: Json) -> bytes:
    """Encode a JSON object as one server-sent event."""
    data = orjson.dumps(value)
    if not data.isascii():
        for separator in "\x85\u2028\u2029":  # Some clients split lines at these too.
            data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return b"data: %b\n\n" % data


async def ag_ui_frames(batches: AsyncGenerator[Batch, None], user_id: int) -> AsyncIterator[bytes]:
    """Encode a turn's events for AG-UI, while counting among the reader's open streams."""
    with open_streams.holding(user_id, check=False):
        async with aclosing(batches):
            async for batch in batches:
                if not batch.events:
                    yield HEARTBEAT
                for chunk in in_chunks(_numbered(batch)):
                    yield b"".join(chunk)


def _numbered(batch: Batch) -> Iterator[bytes]:
    for number, event in enumerate(batch.events, start=(batch.after or 0) + 1):
        id = b"" if batch.after is None else b"id: %d\n" % number
        yield id + frame(_as_ag_ui(event))


def _as_ag_ui(event: events.Event) -> Json:
    match event:
        case events.Delta("call", id, text):
            return {"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": text}
        case events.Delta(part, id, text):
            return _of_message(part, id, "CONTENT") | {"delta": text}
        case events.PartOpened("call", id, tool, reply):
            call = {"toolCallId": id, "toolCallName": tool, "parentMessageId": reply}
            return {"type": "TOOL_CALL_START", **call}
        case events.PartOpened(part, id):
            return _of_message(part, id, "START") | _ROLES[part]
        case events.PartClosed("call", id):
            return {"type": "TOOL_CALL_END", "toolCallId": id}
        case events.PartClosed(part, id):
            return _of_message(part, id, "END")
        case events.CallEnded(id, result):
            return {"type": "TOOL_CALL_RESULT", "messageId": f"{id}-result", **_result(id, result)}
        case events.Report(name, value):
            return {"type": "CUSTOM", "name": f"toolcrib.{name}", "value": value}
        case events.Snapshot(messages):
            return {"type": "MESSAGES_SNAPSHOT", "messages": list(_messages(messages))}
        case events.Started(thread, turn, about):
            metadata = {"metadata": about} if about else {}
            return {"type": "RUN_STARTED", "threadId": thread, "runId": turn, **metadata}
        case events.Finished(thread, turn):
            run = {"threadId": thread, "runId": turn, "outcome": _outcome(event)}
            return {"type": "RUN_FINISHED", **run}
    return {"type": "RUN_ERROR", "message": event.message}


def _of_message(part: events.Part, reply: str, step: str) -> Json:
    id = reply if part == "text" else f"{reply}-reasoning"
    return {"type": f"{_PREFIXES[part]}_{step}", "messageId": id}


def _outcome(end: events.Finished) -> Json:
    if not end.questions:
        return {"type": "cancelled" if end.was_stopped else "success"}
    shared = {"reason": "tool_call", "responseSchema": _DECISION}
    asked = [{"id": id, "toolCallId": id, "message": text} for id, text in end.questions.items()]
    return {"type": "interrupt", "interrupts": [one | shared for one in asked]}


def _messages(messages: list[PublicMessage]) -> Iterator[Json]:
    for message in messages:
        calls = message["calls"]
        said: Json = {"id": message["id"], "role": message["role"], "content": message["text"]}
        for call in calls:
            function = {"name": call["name"], "arguments": call["written"]}
            request = {"id": call["id"], "type": "function", "function": function}
            said.setdefault("toolCalls", []).append(request)
        yield said
        for call in calls:
            if call["state"] not in Call.OPEN:
                yield {"id": f"{call['id']}-result", **_result(str(call["id"]), call["result"])}


def _result(call_id: str, text: str) -> Json:
    return {"role": "tool", "toolCallId": call_id, "content": text}
