"""A request as the scripted model received it, and what a real provider would refuse in it."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
TOOLS_BLOCK = re.compile(r"^<tools>\n(.*?)\n</tools>$", re.DOTALL | re.MULTILINE)


class Step(NamedTuple):
    kind: str  # "user", "assistant", "system", "call", "result", "reasoning" or "tool".
    text: str
    id: str = ""
    name: str = ""


@dataclass
class Request:
    wire: str
    body: dict
    headers: dict = field(default_factory=dict)
    port: int = 0  # The client's.

    @property
    def tools(self):
        return [tool.get("function") or tool for tool in self.body.get("tools", [])]

    @property
    def added_tools(self):
        """Those that arrive in mid-conversation, natively or as text."""
        native = [json.loads(text) for text in self.texts("tool")]
        blocks = [block for step in self.steps for block in TOOLS_BLOCK.findall(step.text)]
        return native + [json.loads(line) for block in blocks for line in block.split("\n")]

    @property
    def tool_names(self):
        """Of all the tools that the model can read."""
        return [tool["name"] for tool in self.tools + self.added_tools]

    @property
    def prompt(self):
        """All that a provider caches, in its order, as one text."""
        messages = self.body.get("messages") or self.body.get("input") or []
        parts = [*self.tools, self.body.get("system", ""), *messages]
        text = "".join(json.dumps(part, ensure_ascii=False, separators=",:") for part in parts)
        return text.replace(',"cache_control":{"type":"ephemeral"}', "")

    @property
    def results(self):
        return self.texts("result")

    def texts(self, kind):
        return [step.text for step in self.steps if step.kind == kind]

    @property
    def steps(self):
        messages = self.body.get("messages") or self.body.get("input") or []
        return [step for message in messages for step in _steps(message)]

    def signature(self, upto=None):
        """Like Claude's, it holds only under the same system prompt, tools and earlier messages."""
        prefix = [self.body.get("system"), self.tools, self.body.get("messages", [])[:upto]]
        text = json.dumps(prefix).replace(', "cache_control": {"type": "ephemeral"}', "")
        return hashlib.sha256(text.encode()).hexdigest()

    def violations(self):
        return [*self._bad_tools(), *self._bad_history(), *self._bad_for_anthropic()]

    def _bad_tools(self):
        names = self.tool_names
        if self.body.get("tools") == [] or len(names) != len(set(names)):
            yield "tools must be left out, or have different names"
        if len(names) > 128 and self.wire != "anthropic":
            yield "over 128 tools"
        for tool in self.tools + self.added_tools:
            schema = tool.get("parameters") or tool["input_schema"]
            if not NAME.fullmatch(tool["name"]):
                yield f"a tool is named {tool['name']!r}"
            if schema.get("type") != "object" or schema.keys() & {"allOf", "anyOf", "oneOf"}:
                yield f"the schema of {tool['name']} is not simply an object"

    def _bad_history(self):
        waiting, used, last = set(), set(), None
        for step in self.steps:
            if not step.text.strip() and step.kind != "reasoning":
                yield f"an empty {step.kind}"
            if waiting and (step.kind == "user" or (last == "result" and step.kind != "result")):
                yield "a call is not followed by its result"
            if step.kind == "call":
                if not step.id or step.id in used or not NAME.fullmatch(step.name):
                    yield f"a call has the id {step.id!r} and the name {step.name!r}"
                if not _is_object(step.text):
                    yield f"the arguments of {step.name} are not an object"
                waiting.add(step.id)
                used.add(step.id)
            elif step.kind == "result":
                if step.id not in waiting:
                    yield "a result answers no call"
                waiting.discard(step.id)
            elif step.kind == "user" and last == "reasoning":
                yield "reasoning is followed by nothing"
            elif step.kind == "tool":
                if waiting or last not in ("user", "result"):
                    yield "tools are added on the model's side"
                continue
            last = step.kind
        if waiting or last not in ("user", "result"):
            yield "the history ends on the model's side"

    def _bad_for_anthropic(self):
        if self.wire != "anthropic":
            return
        betas = self.headers.get("anthropic-beta", "")
        if self.headers and self.texts("tool") and "inline-tools-2026-09-15" not in betas:
            yield "tool_addition blocks need their beta"
        roles = " ".join(message["role"] for message in self.body["messages"])
        if "system user" in roles:
            yield "a system message must precede the model's, or come last"
        if self.texts("call") and not self.tools:
            yield "calls are replayed without tools"
        if json.dumps(self.body).count('"cache_control": {') > 4:
            yield "over four cache breakpoints"
        for tool in self.tools:
            for key in tool["input_schema"].get("properties", {}):
                if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key):
                    yield f"{tool['name']} has a property named {key!r}"
        for position, message in enumerate(self.body["messages"]):
            for block in message["content"]:
                if block["type"] == "thinking" and block["signature"] != self.signature(position):
                    yield "thinking is bound to another prefix"


def _steps(message):
    role, content = message.get("role"), message.get("content")
    match message.get("type"):
        case "function_call":
            yield Step("call", message["arguments"], message["call_id"], message["name"])
        case "function_call_output":
            yield Step("result", _text_of(message["output"]), message["call_id"])
        case "additional_tools":
            yield from (Step("tool", json.dumps(tool)) for tool in message["tools"])
        case _ if role == "developer":
            yield Step("system", content)
        case "reasoning":
            yield Step("reasoning", message.get("encrypted_content", ""))
        case _ if role == "tool":
            yield Step("result", content, message["tool_call_id"])
        case _ if isinstance(content, list):
            yield from (_block(role, block) for block in content)
        case _ if content is not None or not message.get("tool_calls"):
            yield Step(role, content or "")
    for call in message.get("tool_calls", []):
        yield Step("call", call["function"]["arguments"], call["id"], call["function"]["name"])


def _text_of(result):
    return result if isinstance(result, str) else "".join(part.get("text", "") for part in result)


def _block(role, block):
    if block["type"] == "tool_use":
        return Step("call", json.dumps(block["input"]), block["id"], block["name"])
    if block["type"] == "tool_result":
        return Step("result", _text_of(block["content"]), block["tool_use_id"])
    if block["type"] == "tool_addition":
        return Step("tool", json.dumps(block["tool"]["definition"]))
    if "thinking" in block["type"]:
        return Step("reasoning", block.get("thinking", ""))
    return Step(role, block.get("text", f"[{block['type']}]"))


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False
