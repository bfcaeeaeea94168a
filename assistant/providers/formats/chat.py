"""Builds requests and reads streams for OpenAI's Chat Completions API and compatible servers."""

from collections.abc import Collection
from typing import Any

from yarl import URL

from assistant.providers.errors import Failure, failure_from
from assistant.providers.formats import gemini
from assistant.providers.formats.chat_calls import CallMatcher
from assistant.providers.formats.replay import Answer, Question, data_url, replay
from assistant.providers.formats.think_tags import ThinkTags
from assistant.providers.formats.wire import UNFINISHED, Json, Reader, dumps, openai_usage
from assistant.providers.model import ChatModel
from assistant.providers.prompt import Prompt, PromptFile
from assistant.providers.reply import Reply, Stop

PATH = "/chat/completions"
MODELS_PATH = "/models"
HEADERS: dict[str, str] = {}
BETAS: dict[str, str] = {}
EXTRAS: tuple[str, ...] = (
    "stream_options",
    "prompt_cache_key",
    "reasoning_content",
    "cache_control",
    "extra_content",
)
# These join the extras for a provider that is known to need them, or whose refusal shows it.
ALL_REASONING = "all_reasoning"
GEMINI_TOOLS = "gemini_tools"
UNCHECKED_CALLS = "disable_tool_validation"  # Or Groq fails a reply for a call that we'd correct.
# What Google says to send with a call that Gemini didn't make.
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_REASONS = {
    Stop.COMPLETE: "stop tool_calls tool_call function_call tool_use end_turn stop_sequence eos "
    "eos_token complete completed",
    Stop.CUT_OFF: "length model_length max_tokens max_output_tokens model_context_window_exceeded "
    "incomplete",
    Stop.REFUSED: "content_filter content_filtered refusal safety sensitive recitation blocklist "
    "prohibited_content guardrail_intervened",
    Stop.FAILED: "error failed abort cancelled timeout network_error insufficient_system_resource "
    "malformed_function_call schema_enforcement_failed",
}
STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}


def known_extras(model: ChatModel) -> tuple[str, ...]:
    """The optional request features that this model's provider is known to need."""
    needs = {
        GEMINI_TOOLS: "gemini" in model.id.lower(),
        UNCHECKED_CALLS: URL(model.base_url).host == "api.groq.com",
    }
    return tuple(extra for extra in needs if needs[extra])


def request(prompt: Prompt, extras: Collection[str]) -> tuple[Json, int]:
    tools, history, checksum = replay(prompt)
    messages = [{"role": "system", "content": prompt.system}] if prompt.system.strip() else []
    messages += [message for entry in history for message in _messages(entry, prompt.model, extras)]
    values: Json = {"stream_options": {"include_usage": True}, "prompt_cache_key": prompt.cache_key}
    if prompt.model.caches_on_request:
        values["cache_control"] = {"type": "ephemeral"}  # OpenRouter places the breakpoint.
    if tools:
        values[UNCHECKED_CALLS] = True
    body: Json = {name: value for name, value in values.items() if name in extras}
    if tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in tools
        ]
    body["messages"] = messages
    if GEMINI_TOOLS in extras:
        _rewrite_for_gemini(body, gemini.aliases(prompt.tools))
    return body, checksum


def _rewrite_for_gemini(body: Json, aliases: dict[str, str]) -> None:
    calls = [call for message in body["messages"] for call in message.get("tool_calls", ())]
    for function in (each["function"] for each in (*body.get("tools", ()), *calls)):
        function["name"] = aliases.get(function["name"], function["name"])
        if "parameters" in function:
            function["parameters"] = gemini.without_type_lists(function["parameters"])


def _messages(entry: Question | Answer, model: ChatModel, extras: Collection[str]) -> list[Json]:
    if isinstance(entry, Answer):
        results = [{"role": "tool", "tool_call_id": c.id, "content": c.result} for c in entry.calls]
        return [_assistant(entry, model, extras), *results, *_returned_images(entry)]
    texts = [part for part in entry.parts if isinstance(part, str)]
    if len(texts) == len(entry.parts):  # Not every server takes a list.
        return [{"role": "user", "content": "\n\n".join(texts)}]
    return [{"role": "user", "content": [_part(part) for part in entry.parts]}]


def _returned_images(answer: Answer) -> list[Json]:
    """Build a user message with the images that tools returned, or nothing if there are none.

    A tool message can hold only text.
    """
    parts = [
        _part(part)
        for call in answer.calls
        for image in call.images
        for part in (f"{image.handle}, returned by {call.name} and not sent by the user:", image)
    ]
    return [{"role": "user", "content": parts}] if parts else []


def _part(part: str | PromptFile) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}


def _assistant(answer: Answer, model: ChatModel, extras: Collection[str]) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None}
    if answer.native.get("thinking_parts") and answer.reasoning:  # Mistral's.
        thinking = {"type": "thinking", "thinking": [_part(answer.reasoning)]}
        message["content"] = [thinking, _part(answer.text)] if answer.text else [thinking]
    if answer.calls:
        needs_signature = model.needs_signed_calls and "extra_content" in extras
        message["tool_calls"] = _calls(answer, needs_signature=needs_signature)
        message |= _reasoning(answer, extras)
    # DeepSeek wants the field on every reply, even another model's. Others refuse it.
    if ALL_REASONING in extras or (model.needs_all_reasoning and "reasoning_content" in extras):
        message["reasoning_content"] = answer.reasoning
    return message


def _calls(answer: Answer, *, needs_signature: bool) -> list[Json]:
    signatures = answer.native.get("signatures", {})  # Gemini's, by position.
    if needs_signature and not signatures and not answer.native.get("details"):
        signatures = {"0": NO_SIGNATURE}
    calls: list[Json] = []
    for position, call in enumerate(answer.calls):
        function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
        calls.append({"id": call.id, "type": "function", "function": function})
        if signature := signatures.get(str(position)):
            calls[-1]["extra_content"] = signature
    return calls


def _reasoning(answer: Answer, extras: Collection[str]) -> Json:
    """The fields that send an earlier reply's reasoning back, in the server's own format."""
    native, fields = answer.native, Json()
    if native.get("reasoning_content") and "reasoning_content" in extras:
        fields["reasoning_content"] = answer.reasoning
    if native.get("reasoning") and not native.get("details"):
        fields["reasoning"] = answer.reasoning
    details = native.get("details", ())
    if not answer.is_bound:
        details = [d for d in details if not str(d.get("format")).startswith("anthropic")]
    return fields | {"reasoning_details": details} if details else fields


class ChatReader(Reader):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._calls = CallMatcher(reply)
        self._text = ThinkTags(reply)
        self._details: list[tuple[Json, list[str]]] = []
        self._reason = ""

    def on_event(self, event: Json) -> None:
        usage = event.get("usage")
        if progress := event.get("prompt_progress"):  # llama.cpp's.
            self.reply.listener.on_reading(progress["processed"], progress["total"])
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise failure_from(choice)
            if delta := choice.get("delta"):
                self._on_delta(delta)
            elif choice.get("message") and not self.reply.has_begun:  # A gateway's only event.
                self._on_delta(choice["message"])
            if reason := choice.get("finish_reason"):
                self._on_finish(reason)
                usage = usage or choice.get("usage") or (event.get("x_groq") or {}).get("usage")
            # OpenRouter may call a cut reply `tool_calls`, and give the truth only here.
            if (native := choice.get("native_finish_reason")) and _is_bad(native):
                self._on_finish(native)
        if usage:
            self.reply.usage = openai_usage(
                usage, sent="prompt_tokens", written="completion_tokens"
            )
        elif event.get("object") == "error":  # vLLM's.
            raise failure_from(event)

    def ending(self) -> Stop:
        self._text.flush()
        self._calls.flush()
        if not self._reason and not self.is_done:
            raise Failure(UNFINISHED)
        # An ending that we don't know is good enough for text, but not for calls or for nothing.
        unknown = Stop.COMPLETE if self.reply.text and not self.reply.drafts else Stop.FAILED
        stop = STOPS.get(self._reason or "stop", unknown)
        if stop is Stop.FAILED:
            raise Failure(f"it stopped with {self._reason}")
        if self._details and self.reply.drafts:
            self.reply.native["details"] = [
                detail | {_text_key(detail): "".join(pieces)} if pieces else detail
                for detail, pieces in self._details
            ]
        return stop

    def _on_delta(self, delta: Json) -> None:
        if (thought := delta.get("reasoning_content")) is not None:
            self.reply.native["reasoning_content"] = True
        if (thought := thought or delta.get("reasoning")) and isinstance(thought, str):
            self.reply.think(thought)
            self.reply.native["reasoning"] = "reasoning" in delta
        for detail in delta.get("reasoning_details") or ():
            self._on_detail(detail, is_shown=bool(thought))
        if content := delta.get("content"):
            self._on_content(content)
        if refusal := delta.get("refusal"):
            self.reply.say(refusal)
            self._on_finish("refusal")
        for entry in delta.get("tool_calls") or ():
            self._on_call(entry)
        if function := delta.get("function_call"):
            self._on_call({"function": function})

    def _on_content(self, content: Any) -> None:
        if not isinstance(content, list):
            self._text.feed(str(content))
            return
        for part in content:
            self._text.feed(part.get("text") or "")
            if isinstance(part.get("thinking"), list):
                self.reply.native["thinking_parts"] = True
            thoughts = part.get("thinking") or part.get("summary") or ()
            for thought in [{"text": thoughts}] if isinstance(thoughts, str) else thoughts:
                self.reply.think(thought.get("text") or "")

    def _on_call(self, entry: Json) -> None:
        function = entry.get("function") or {}
        arguments = function.get("arguments")
        fragment = "" if arguments is None else self.as_written("arguments", arguments)
        name = function.get("name") or ""
        self._calls.feed(entry, name, fragment)
        if self._reason and (name or fragment) and not _is_bad(self._reason):
            self._reason = ""  # Some servers finish each call. This one needs a finish of its own.

    def _on_detail(self, detail: Json, *, is_shown: bool) -> None:
        """Collect one streamed piece of OpenRouter's `reasoning_details`, to send back later."""
        last = self._details[-1][0] if self._details else {}
        goes_on = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not goes_on or "data" in detail or last.get("signature"):
            self._details.append((dict(detail), []))
        whole, pieces = self._details[-1]
        whole.update((key, value) for key, value in detail.items() if value)
        if piece := detail.get(_text_key(detail)):
            pieces.append(piece)
            if not is_shown:
                self.reply.think(piece)

    def _on_finish(self, reason: str) -> None:
        if not _is_bad(self._reason):
            self._reason = reason.lower()


def _is_bad(reason: str) -> bool:
    return STOPS.get(reason.lower(), Stop.COMPLETE) is not Stop.COMPLETE


def _text_key(detail: Json) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"


reader = ChatReader
