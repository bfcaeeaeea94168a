"""Encoding a turn's events as a chat completion, whole or in chunks."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from assistant.api.event_stream import HEARTBEAT, Json, frame
from assistant.completions import footer
from assistant.completions.errors import error_body
from assistant.conversations.representation import PublicFile, PublicMessage, public_turn
from assistant.models import Message, Turn
from assistant.providers.reply import Stop
from assistant.turns import events
from assistant.turns.feed import Batch, in_chunks
from assistant.turns.loop import NOTICES

FAILED = 502  # The status for a turn that began, and ended without an answer.
STOPPED = "The answer was stopped."
_FINISH_REASONS = {NOTICES[Stop.CUT_OFF]: "length", NOTICES[Stop.REFUSED]: "content_filter"}


class Answer:
    """Follows one turn, and holds what its client is told. Tool calls are never among that."""

    def __init__(self, turn: Turn, batches: AsyncGenerator[Batch, None], *, model: str) -> None:
        self.turn, self._batches = turn, batches
        self.has_ended, self.error = False, ""
        created = int(turn.created.timestamp())
        self._head = {"id": f"chatcmpl-{turn.pk}", "created": created, "model": model}
        self._texts: dict[str, list[str]] = {}  # By reply, and then the footer.
        self._reasoning: list[str] = []
        self._files: dict[str, PublicFile] = {}
        self._figures: Mapping[str, Any] = public_turn(turn)  # Its tokens and notices.

    async def whole(self) -> Json:
        """Wait for the turn to end, and return its `chat.completion` object or an error body."""
        async with aclosing(self._batches):
            async for batch in self._batches:
                list(self._deltas(batch))
        if self.error:
            return error_body(self.error, FAILED)
        content = "\n\n".join(map("".join, self._texts.values()))
        message = {"role": "assistant", "content": content, "refusal": None}
        if self._reasoning:
            message["reasoning_content"] = "".join(self._reasoning)
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason()}
        completion = {"object": "chat.completion", "choices": [choice], "usage": self._usage()}
        return self._head | completion

    async def chunks(self, *, include_usage: bool) -> AsyncGenerator[bytes, None]:
        """Yield server-sent events as the turn runs. If it fails, the last is the error."""
        async with aclosing(self._batches):
            yield self._chunk({"role": "assistant", "content": ""})
            async for batch in self._batches:
                if not batch.events:
                    yield HEARTBEAT
                for chunk in in_chunks(map(self._chunk, self._deltas(batch))):
                    yield b"".join(chunk)
        if self.error:
            yield frame(error_body(self.error, FAILED))
            return
        ending = self._chunk({}, self._finish_reason())
        if include_usage:
            ending += self._frame(choices=[], usage=self._usage())
        yield ending + b"data: [DONE]\n\n"

    def _deltas(self, batch: Batch) -> Iterator[Json]:
        for event in batch.events:
            match event:
                case events.Delta("text", reply, text):
                    yield from self._say(reply, text)
                case events.Delta("reasoning", _, text):
                    self._reasoning.append(text)
                    yield {"reasoning_content": text}
                case events.Report("reasoning", taken_back):
                    self._texts.pop(taken_back["id"], None)
                    self._reasoning.append(taken_back["text"])
                case events.Report("call", call):
                    self._note_files(call)
                case events.Report("usage", figures):
                    self._figures = figures
                case events.Snapshot(messages):
                    yield from self._catch_up(messages)
                case events.Failed(message):
                    self.has_ended, self.error = True, message
                case events.Finished(_, _, was_stopped, questions):
                    self.has_ended = True
                    notices = [n for n in self._figures["notices"] if n not in _FINISH_REASONS]
                    notices += [STOPPED] if was_stopped else []
                    lines = footer.write(notices, list(self._files.values()), questions)
                    yield from self._say("footer", lines)

    def _say(self, reply: str, text: str) -> Iterator[Json]:
        if text:
            gap = "\n\n" if self._texts and reply not in self._texts else ""
            self._texts.setdefault(reply, []).append(text)
            yield {"content": gap + text}

    def _catch_up(self, messages: list[PublicMessage]) -> Iterator[Json]:
        """Send the rest of the answer from the stored messages, once the live events are gone."""
        self._figures = public_turn(self.turn)
        replies: list[PublicMessage] = []
        for message in messages:  # Any that were imported come before the user's last.
            replies = [*replies, message] if message["role"] == Message.Role.ASSISTANT else []
        for reply in replies:
            sent = "".join(self._texts.get(str(reply["id"]), ()))
            yield from self._say(str(reply["id"]), reply["text"][len(sent) :])
            for call in reply["calls"]:
                self._note_files(call)

    def _note_files(self, call: Mapping[str, Any]) -> None:
        self._files |= {str(file["id"]): file for file in call["files"]}

    def _finish_reason(self) -> str:
        return next(filter(None, map(_FINISH_REASONS.get, self._figures["notices"])), "stop")

    def _usage(self) -> Json:
        read, written = self._figures["input_tokens"], self._figures["output_tokens"]
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": self._figures["cached_tokens"]},
        }

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        return self._frame(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _frame(self, **fields: object) -> bytes:
        return frame(self._head | {"object": "chat.completion.chunk", **fields})
