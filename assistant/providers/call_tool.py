"""Tools that are added to a conversation as text, and `call_tool`, through which they are called.

A call of `call_tool` is unwrapped here, as it streams. Everything after the provider client sees
only a call of the tool that it names.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from assistant.providers.reply import Listener, Reply
from tools.calls.arguments import Draft, Rejected, parse_strictly
from tools.schemas.spec import ToolSpec
from tools.text import compact

CALL_TOOL = ToolSpec(
    "call_tool",
    "Call a tool that a <tools> block in the conversation defines.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name"],
    },
)
# Whatever fits this is unwrapped. So the gate, which checks by it, refuses every call that is not.
UNWRAPPED_SCHEMA = CALL_TOOL.schema | {
    "properties": CALL_TOOL.schema["properties"]
    | {"name": {"type": "string", "not": {"const": CALL_TOOL.name}}}
}
_OPENING = re.compile(r'\s*\{\s*"name"\s*:\s*"([\w-]+)"\s*,\s*"arguments"\s*:\s*(?=\{)')
_LONGEST_HELD = 200


def as_text(tools: Sequence[ToolSpec]) -> str:
    """Write tool definitions as a <tools> block of text, with one JSON object a line."""
    lines = (
        compact({"name": tool.name, "description": tool.description, "parameters": tool.schema})
        for tool in tools
    )
    return "\n".join(["<tools>", *lines, "</tools>"])


@contextmanager
def unwrapping(reply: Reply) -> Iterator[None]:
    """During the block, turn the reply's `call_tool` calls into calls of the tools they name."""
    listener = reply.listener = _Unwrapper(reply.listener)
    try:
        yield
    finally:
        reply.drafts = [listener.finish(draft) for draft in reply.drafts]
        reply.listener = listener.target


class _Unwrapper(Listener):
    """A listener that forwards a reply, showing each `call_tool` as the call inside it."""

    def __init__(self, target: Listener) -> None:
        self.target = target
        self._held: dict[Draft, str] = {}  # For each wrapped call, the text not yet passed on.
        self._shown: dict[Draft, Draft] = {}  # The inner call, once its name is known.

    def on_reading(self, read: int, total: int) -> None:
        self.target.on_reading(read, total)

    def on_text_was_reasoning(self, text: str) -> None:
        self.target.on_text_was_reasoning(text)

    def on_text(self, delta: str) -> None:
        self.target.on_text(delta)

    def on_reasoning(self, delta: str) -> None:
        self.target.on_reasoning(delta)

    def on_call(self, draft: Draft) -> None:
        if draft.name == CALL_TOOL.name:
            self._held[draft] = ""
        else:
            self.target.on_call(draft)

    def on_arguments(self, draft: Draft, fragment: str) -> None:
        if draft not in self._held:
            return self.target.on_arguments(draft, fragment)
        text = self._held[draft] + fragment
        if draft not in self._shown:
            if not (opening := _OPENING.match(text, endpos=_LONGEST_HELD)):
                self._held[draft] = text[:_LONGEST_HELD]
                return
            self._shown[draft] = Draft(opening[1], draft.id, started=draft.started)
            self.target.on_call(self._shown[draft])
            text = text[opening.end() :]
        # The last brace waits, since it may be the wrapper's.
        ready = text.rstrip().removesuffix("}")
        if len(text) - len(ready) > _LONGEST_HELD:
            ready = text
        self._held[draft] = text[len(ready) :]
        if ready:
            self._shown[draft].write(ready)
            self.target.on_arguments(self._shown[draft], ready)

    def finish(self, draft: Draft) -> Draft:
        """Return a finished draft's inner call if it is a valid `call_tool`, or else the draft."""
        final = _inner_call(draft) if draft.name == CALL_TOOL.name else draft
        if shown := self._shown.get(draft):
            # What was streamed keeps the model's own characters and timing.
            inner_text = _OPENING.sub("", draft.text, count=1).rstrip()[:-1]
            is_same = final is not draft and (shown.name, shown.text) == (final.name, inner_text)
            return shown if is_same else final
        if draft in self._held:
            self.target.on_call(final)
            if final.text:
                self.target.on_arguments(final, final.text)
        return final


def _inner_call(wrapper: Draft) -> Draft:
    """Extract the real call from a `call_tool` draft. A malformed draft is returned as it is."""
    values = parse_strictly(wrapper.text)
    if isinstance(values, Rejected) or values.keys() - {"name", "arguments"}:
        return wrapper
    name, arguments = values.get("name"), values.get("arguments", {})
    if not isinstance(name, str) or name == CALL_TOOL.name:
        return wrapper
    # Models also write the arguments as a string of JSON, as two of the wires do.
    text = arguments if isinstance(arguments, str) else compact(arguments)
    return Draft(name, wrapper.id, [text], wrapper.started, wrapper.times[-1:])
