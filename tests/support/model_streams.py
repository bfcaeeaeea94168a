"""A scripted reply as each wire streams it. Every reply reports 100 tokens in and 20 out."""

import json
import re
from itertools import count

_numbers = count(1)
CONTENT, FRAME, ENDING = "content", "frame", "ending"


def frames(request, script):
    """Each event's bytes, and whether it carries a word or a fragment."""
    if script.raw is not None:
        yield True, script.raw
        return
    events = {"anthropic": _messages, "openai-chat": _chat, "openai-responses": _responses}
    for role, event in events[request.wire](script, request):
        if role == ENDING and script.ending in ("drop", "stall"):
            return
        yield role == CONTENT, sse(event)


def sse(*events):
    lines = []
    for event in events:
        if isinstance(event, dict) and "type" in event:
            lines.append(f"event: {event['type']}\n")
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        lines.append(f"data: {data}\n\n")
    return "".join(lines).encode(errors="backslashreplace")


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _chat(script, request):
    yield FRAME, chunk(role="assistant")
    yield from ((CONTENT, chunk(reasoning_content=word)) for word in _words(script.reasoning))
    yield from ((CONTENT, chunk(content=word)) for word in _words(script.text))
    for index, (name, fragments) in enumerate(script.calls):
        opening = {"index": index, "id": f"call_{next(_numbers)}", "function": {"name": name}}
        yield FRAME, chunk(tool_calls=[opening])
        for fragment in fragments:
            yield CONTENT, chunk(tool_calls=[{"index": index, "function": {"arguments": fragment}}])
    clean = "tool_calls" if script.calls else "stop"
    yield ENDING, chunk("length" if script.ending == "cut_off" else clean)
    yield ENDING, {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}
    yield ENDING, "[DONE]"


def _messages(script, request):
    def block(opening, kind, key, pieces, *closing):
        at = {"index": next(indexes)}
        yield FRAME, {"type": "content_block_start", "content_block": opening} | at
        for delta in [*({"type": kind, key: piece} for piece in pieces), *closing]:
            yield CONTENT, {"type": "content_block_delta", "delta": delta} | at
        yield FRAME, {"type": "content_block_stop"} | at

    indexes = count()
    yield FRAME, {"type": "message_start", "message": {"usage": {"input_tokens": 100}}}
    if script.reasoning:
        seal = {"type": "signature_delta", "signature": request.signature()}
        words = _words(script.reasoning)
        yield from block({"type": "thinking"}, "thinking_delta", "thinking", words, seal)
    if script.text:
        yield from block({"type": "text", "text": ""}, "text_delta", "text", _words(script.text))
    for name, fragments in script.calls:
        opening = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name, "input": {}}
        yield from block(opening, "input_json_delta", "partial_json", fragments)
    clean = "tool_use" if script.calls else "end_turn"
    delta = {"stop_reason": "max_tokens" if script.ending == "cut_off" else clean}
    yield ENDING, {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}}
    yield ENDING, {"type": "message_stop"}


def _responses(script, request):
    def item(opening, kind, pieces, closing):
        opening["id"] = f"item_{next(_numbers)}"
        at = {"output_index": next(indexes)}
        yield FRAME, {"type": "response.output_item.added", "item": opening} | at
        for piece in pieces:
            delta = {"type": f"response.{kind}.delta", "item_id": opening["id"], "delta": piece}
            yield CONTENT, delta | at
        yield FRAME, {"type": "response.output_item.done", "item": opening | closing} | at

    indexes = count()
    status = "incomplete" if script.ending == "cut_off" else "completed"
    yield FRAME, {"type": "response.created", "response": {"status": "in_progress"}}
    if script.reasoning:
        summary = [{"type": "summary_text", "text": script.reasoning}]
        done = {"summary": summary, "encrypted_content": "sealed"}
        words = _words(script.reasoning)
        yield from item({"type": "reasoning"}, "reasoning_summary_text", words, done)
    if script.text:
        done = {"content": [{"type": "output_text", "text": script.text}]}
        yield from item({"type": "message"}, "output_text", _words(script.text), done)
    for name, fragments in script.calls:
        opening = {"type": "function_call", "call_id": f"call_{next(_numbers)}", "name": name}
        done = {"arguments": "".join(fragments), "status": status}
        yield from item(opening, "function_call_arguments", fragments, done)
    response = {"status": status, "usage": {"input_tokens": 100, "output_tokens": 20}}
    yield ENDING, {"type": f"response.{status}", "response": response}
