"""Builds requests and reads streams for OpenAI's Responses API, with `store` off."""

from collections.abc import Collection

from assistant.providers.errors import Failure, failure_from
from assistant.providers.formats.replay import Answer, Question, SentCall, data_url, replay
from assistant.providers.formats.wire import (
    NATIVE_ADDITIONS,
    UNFINISHED,
    UNREADABLE,
    Json,
    Reader,
    dumps,
    openai_usage,
)
from assistant.providers.prompt import Prompt, PromptFile
from assistant.providers.reply import Reply, Stop
from tools.calls.arguments import Draft
from tools.db import storable
from tools.schemas.spec import ToolSpec

PATH = "/responses"
MODELS_PATH = "/models"
HEADERS: dict[str, str] = {}
BETAS: dict[str, str] = {}
EXTRAS: tuple[str, ...] = ("prompt_cache_key", "include", "reasoning")


def request(prompt: Prompt, extras: Collection[str]) -> tuple[Json, int]:
    tools, history, checksum = replay(prompt, native_additions=NATIVE_ADDITIONS in extras)
    values = {
        "prompt_cache_key": prompt.cache_key,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"summary": "auto"},
    }
    body: Json = {"store": False} | {
        name: value for name, value in values.items() if name in extras
    }
    if tools:
        body["tools"] = [_tool(tool) for tool in tools]
    # Not `instructions`, which OpenAI's models read after the input, and so bill uncached.
    developer: Json = {"role": "developer", "content": prompt.system}
    items = [developer] if prompt.system.strip() else []
    for entry in history:
        items += _items(entry)
        if added := [_tool(tool) for tool in entry.added_tools]:
            items.append({"type": "additional_tools", "role": "developer", "tools": added})
    return body | {"input": items}, checksum


def _tool(tool: ToolSpec) -> Json:
    described = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    # Left to its default, `strict` makes models fill every optional field.
    return {"type": "function", **described, "strict": False}


def _items(entry: Question | Answer) -> list[Json]:
    if isinstance(entry, Question):
        return [{"role": "user", "content": [_part(part) for part in entry.parts]}]
    calls = (
        {"type": "function_call", "call_id": call.id, "name": call.name}
        | {"arguments": dumps(call.arguments).decode()}
        for call in entry.calls
    )
    if own := entry.native.get("items"):
        items = [item | next(calls) if item["type"] == "function_call" else item for item in own]
    else:
        items = [{"role": "assistant", "content": entry.text}, *calls] if entry.text else [*calls]
    return items + [
        {"type": "function_call_output", "call_id": call.id, "output": _output(call)}
        for call in entry.calls
    ]


def _output(call: SentCall) -> str | list[Json]:
    return [_part(call.result), *map(_part, call.images)] if call.images else call.result


def _part(part: str | PromptFile) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_image:
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_file", "filename": part.name, "file_data": data_url(part)}


class ResponsesReader(Reader):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._drafts: dict[str | int, Draft] = {}  # By item id, and by output index.
        self._finished: dict[Draft, str] = {}  # With the `call_id` of each.
        self._is_guessed = False  # A delta named no call while several were open.
        self._items: list[Json] = []
        self._streamed: set[str] = set()  # Kinds of item whose text has come as deltas.
        self._is_refusal = False
        self._stop: Stop | None = None

    def on_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._streamed.add("message")
                self.reply.say(event["delta"])
            case "response.function_call_arguments.delta":
                self.reply.write(self._draft_of_delta(event), event["delta"])
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self._streamed.add("reasoning")
                self.reply.think(event["delta"])
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self.reply.think("\n\n")
            case "response.refusal.delta":
                self._streamed.add("message")
                self._is_refusal = True
                self.reply.say(event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._open(event["item"], event.get("output_index"))
            case "response.output_item.done":
                self._on_item(event["item"], event.get("output_index"))
            case "response.completed" | "response.incomplete" | "response.failed" | "response.done":
                self._on_end(event["type"].removeprefix("response."), event["response"])
            case "error" | "response.error":
                raise failure_from(event)

    def ending(self) -> Stop:
        if self._stop is None:
            raise Failure(UNFINISHED)
        if self._is_refusal:
            return Stop.REFUSED
        if self._stop is not Stop.COMPLETE:
            return self._stop
        if len(self._finished) < len(self.reply.drafts):
            return Stop.CUT_OFF
        while self._items and self._items[-1]["type"] == "reasoning":  # It needs an item after it.
            self._items.pop()
        if any(item["type"] == "reasoning" or "phase" in item for item in self._items):
            self.reply.native["items"] = self._items
        return Stop.COMPLETE

    def _open(self, item: Json, index: int | None) -> Draft:
        draft = self.reply.open_call(item.get("name") or "")
        self.reply.native["ids"].append(item.get("call_id") or "")
        self._drafts |= {key: draft for key in (item.get("id"), index) if key not in (None, "")}
        self._items.append({"type": "function_call"} | _only(item, "id"))
        return draft

    def _unfinished(self) -> list[Draft]:
        return [draft for draft in self.reply.drafts if draft not in self._finished]

    def _draft_of_delta(self, event: Json) -> Draft:
        """Find the call that an arguments delta belongs to: by id or index, or else the latest."""
        for key in ("item_id", "output_index"):
            if draft := self._drafts.get(event.get(key, "")):
                return draft
        unfinished = self._unfinished()
        self._is_guessed |= len(unfinished) > 1
        return unfinished[-1]

    def _draft_of_item(self, item: Json, index: int | None) -> Draft | None:
        """Find the draft call that an `output_item.done` event finishes, or None.

        Ids may be missing or reused.
        """
        call_id = item.get("call_id") or ""
        ids = dict(zip(self.reply.drafts, self.reply.native["ids"], strict=True))
        named = [self._drafts.get(key) for key in (item.get("id"), index) if key is not None]
        if named and named[0] in self._finished and self._finished[named[0]] == call_id:
            return named[0]  # The event was repeated.
        unfinished = self._unfinished()
        candidates = [
            *(draft for draft in unfinished if call_id and ids[draft] == call_id),
            *(draft for draft in named if draft in unfinished),
            *(d for d in unfinished if d.name == item.get("name") and not (ids[d] and call_id)),
        ]
        return next(iter(candidates), None)

    def _on_item(self, item: Json, index: int | None) -> None:
        kind = item["type"]
        parts = item.get("content") or item.get("summary") or ()
        if kind == "function_call":
            self._on_call(item, index)
        elif kind == "message":
            self._is_refusal |= any(part.get("type") == "refusal" for part in parts)
            text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
            if kind not in self._streamed:
                self.reply.say(text)
            content = [{"type": "output_text", "text": text, "annotations": []}]
            if text.strip():
                kept = {"role": "assistant", "status": "completed", "content": content}
                self._items.append(_only(item, "type", "id", "phase") | kept)
        elif kind == "reasoning":
            if kind not in self._streamed:
                self.reply.think("\n\n".join(part.get("text") or "" for part in parts))
            # With neither, the item only points at a stored one, and nothing is stored.
            if kept := _only(item, "encrypted_content", "content"):
                self._items.append({"summary": []} | _only(item, "type", "id", "summary") | kept)
        self._streamed.discard(kind)

    def _on_call(self, item: Json, index: int | None) -> None:
        """Finish a tool call from its completed item, which overrides the streamed deltas."""
        draft = self._draft_of_item(item, index) or self._open(item, index)
        draft.name = storable(item.get("name") or draft.name)
        if item.get("arguments"):
            whole, streamed = self.as_written("arguments", item["arguments"]), draft.text
            if not whole.startswith(streamed):
                draft.fragments, draft.times, streamed = [], [], ""
            self.reply.write(draft, whole[len(streamed) :])
        elif self._is_guessed:
            raise Failure(UNREADABLE)  # Its arguments may be another call's.
        if item.get("status") != "incomplete":
            self._finished[draft] = item.get("call_id") or ""

    def _on_end(self, kind: str, response: Json) -> None:
        self.is_done = True
        if usage := response.get("usage"):
            self.reply.usage = openai_usage(usage, sent="input_tokens", written="output_tokens")
        said = {kind, response.get("status")}
        if response.get("error") or said & {"failed", "cancelled"}:
            raise failure_from(response.get("error") or "it reported a failure")
        if not self._items and not self.reply.has_begun:  # Some servers stream only this event.
            for item in response.get("output") or ():
                self._on_item(item, None)
        reason = (response.get("incomplete_details") or {}).get("reason")
        self._is_refusal |= reason == "content_filter"
        self._stop = Stop.CUT_OFF if reason or "incomplete" in said else Stop.COMPLETE


def _only(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key)}


reader = ResponsesReader
