"""Builds requests and reads streams for Anthropic's Messages API."""

from collections.abc import Collection, Iterator
from itertools import pairwise

from assistant.providers.errors import Failure, failure_from
from assistant.providers.formats.replay import Answer, Question, SentCall, base64, replay
from assistant.providers.formats.wire import (
    NATIVE_ADDITIONS,
    UNFINISHED,
    Json,
    Reader,
    reported_cost,
)
from assistant.providers.prompt import Prompt, PromptFile
from assistant.providers.reply import Reply, Stop, Usage
from tools.calls.arguments import Draft
from tools.schemas.spec import ToolSpec

PATH = "/v1/messages"
MODELS_PATH = "/v1/models?limit=1000"
HEADERS = {"anthropic-version": "2023-06-01"}
EXTRAS: tuple[str, ...] = ("eager_input_streaming", "thinking", "block_binding")
BETAS = {
    NATIVE_ADDITIONS: "inline-tools-2026-09-15",
    "block_binding": "thinking-binding-controls-2026-08-01",
}
# Without this, current models send their thinking and their notes between calls empty.
THINKING: Json = {"type": "adaptive", "display": "summarized"}
# Thinking is sent back for the whole conversation. If Claude finds a block's prefix changed, this
# drops that block, where a refusal would cost all of them.
DROP_UNBOUND = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
STOPS = {
    "end_turn": Stop.COMPLETE,
    "stop_sequence": Stop.COMPLETE,
    "tool_use": Stop.COMPLETE,
    "pause_turn": Stop.PAUSED,
    "max_tokens": Stop.CUT_OFF,
    "model_context_window_exceeded": Stop.CUT_OFF,
    "refusal": Stop.REFUSED,
}


def request(prompt: Prompt, extras: Collection[str]) -> tuple[Json, int]:
    declared, history, checksum = replay(prompt, native_additions=NATIVE_ADDITIONS in extras)
    messages = [message for entry in history for message in _messages(entry, extras)]
    system = [_part(prompt.system)] if prompt.system.strip() else []
    tools = [_tool(tool, extras) for tool in declared]
    # Cache the tools that conversations share, then up to the system prompt, and up to the end.
    # A breakpoint looks back only 20 blocks, so one more stands where the last request ended.
    shared = tools[: len(tools) - len(prompt.tools) + prompt.shared_tools]
    ends = [before for before, after in pairwise(messages) if after["role"] == "assistant"]
    for blocks in (shared, system or tools, *(m["content"] for m in (*ends[-1:], messages[-1]))):
        if blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
    body: Json = {"max_tokens": prompt.model.reply_tokens, "tools": tools, "system": system}
    if "thinking" in extras:
        body["thinking"] = THINKING | (DROP_UNBOUND if "block_binding" in extras else {})
    return {key: value for key, value in body.items() if value} | {"messages": messages}, checksum


def _tool(tool: ToolSpec, extras: Collection[str]) -> Json:
    eager = {"eager_input_streaming": True} if "eager_input_streaming" in extras else {}
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema} | eager


def _messages(entry: Question | Answer, extras: Collection[str]) -> Iterator[Json]:
    if isinstance(entry, Question):
        yield {"role": "user", "content": [_part(part) for part in entry.parts]}
    else:
        yield {"role": "assistant", "content": _blocks(entry)}
        if entry.calls:
            yield {"role": "user", "content": [_result(call) for call in entry.calls]}
    # A system message must come after the user's side, and before the model's or at the end.
    if added := [_tool(tool, extras) for tool in entry.added_tools]:
        defined = [{"type": "tool_definition", "definition": tool} for tool in added]
        yield {"role": "system", "content": [{"type": "tool_addition", "tool": t} for t in defined]}


def _part(part: str | PromptFile) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": base64(part)}
    return {"type": "image" if part.is_image else "document", "source": source}


def _blocks(answer: Answer) -> list[Json]:
    uses = (
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in answer.calls
    )
    if answer.is_bound and (blocks := answer.native.get("blocks")):
        return [next(uses) if block["type"] == "tool_use" else block for block in blocks]
    return [_part(answer.text), *uses] if answer.text else [*uses]


def _result(call: SentCall) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": call.result}
    if call.images:  # Claude refuses an image beside `is_error`, so the text says it.
        text = f"The call failed.\n{call.result}" if call.is_error else call.result
        return block | {"content": [_part(text), *map(_part, call.images)]}
    return block | {"is_error": True} if call.is_error else block


class Block:
    """One content block of a streamed message."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.pieces: list[str] = []
        self.signature = ""  # Or, for redacted thinking, its data.
        self.draft: Draft | None = None
        self.input = ""  # Some gateways put all the arguments in the opening event.

    def for_replay(self) -> Json | None:
        """This content block as JSON to send back in later requests, or None to omit it.

        A tool call is only a placeholder.
        """
        text = "".join(self.pieces)
        if self.kind == "thinking" and self.signature:
            return {"type": "thinking", "thinking": text, "signature": self.signature}
        if self.kind == "redacted_thinking":
            return {"type": "redacted_thinking", "data": self.signature}
        if self.kind == "text" and text.strip():
            return _part(text)
        return {"type": "tool_use"} if self.draft else None


class MessagesReader(Reader):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._blocks: list[Block] = []
        self._by_index: dict[int | None, Block] = {}
        self._counts: dict[str, int] = {}
        self._id: str | None = None
        self._reason = ""

    def on_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._on_delta(self._by_index[event.get("index")], event["delta"])
            case "content_block_start":
                self._by_index[event.get("index")] = self._open(event["content_block"])
            case "message_start":
                self._on_start(event["message"])
            case "message_delta":
                self._count(event.get("usage"))
                self._on_stop(event["delta"].get("stop_reason") or self._reason)
            case "message_stop":
                self.is_done = True
            case "error":
                raise failure_from(event)

    def ending(self) -> Stop:
        if self._reason not in STOPS:
            raise Failure(f"it stopped with {self._reason}" if self._reason else UNFINISHED)
        for block in self._blocks:
            if block.draft and not block.draft.fragments:
                self.reply.write(block.draft, block.input)
        blocks = [kept for block in self._blocks if (kept := block.for_replay())]
        while blocks and "thinking" in blocks[-1]["type"]:  # A message may not end with it.
            blocks.pop()
        if any("thinking" in block["type"] for block in blocks):
            self.reply.native["blocks"] = blocks
        return STOPS[self._reason]

    def _on_start(self, message: Json) -> None:
        if self.reply.drafts and message.get("id") != self._id:  # A gateway began again.
            raise Failure(UNFINISHED)
        self._id = message.get("id")
        self._count(message.get("usage"))
        for content in message.get("content") or ():
            self._open(content)
        self._on_stop(message.get("stop_reason") or "")

    def _on_stop(self, reason: str) -> None:
        if STOPS.get(self._reason) in (None, Stop.COMPLETE):  # A bad ending stands.
            self._reason = reason

    def _open(self, content: Json) -> Block:
        block = Block(content["type"])
        self._blocks.append(block)
        self._on_stop("")  # This block needs an ending of its own.
        if block.kind == "tool_use":
            block.draft = self.reply.open_call(content.get("name") or "")
            self.reply.native["ids"].append(content.get("id") or "")
            if content.get("input"):
                block.input = self.as_written("input", content["input"])
        elif block.kind == "redacted_thinking":
            block.signature = content["data"]
        elif block.kind in ("text", "thinking"):
            self._on_delta(block, content)
        return block

    def _on_delta(self, block: Block, delta: Json) -> None:
        if text := delta.get("text"):
            block.pieces.append(text)
            self.reply.say(text)
        elif block.draft:
            self.reply.write(block.draft, delta["partial_json"] or "")
        else:
            block.signature += delta.get("signature") or ""
            if text := delta.get("thinking"):
                block.pieces.append(text)
                self.reply.think(text)

    def _count(self, usage: Json | None) -> None:
        self._counts |= {key: n for key, n in (usage or {}).items() if n and isinstance(n, int)}
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        total = self._counts.get("input_tokens", 0) + read + written
        output, cost = self._counts.get("output_tokens", 0), reported_cost(usage or {})
        self.reply.usage = Usage(total, read, written, output, cost=cost)


reader = MessagesReader
