"""Matches streamed Chat Completions fragments to the tool calls that they belong to.

Servers leave out, repeat and reuse the index, the id and the name. Where it is unclear whether a
fragment starts a call, it joins the one before: that call then fails to parse and nothing runs,
whereas a wrong split could run half of one.
"""

from dataclasses import dataclass, field
from typing import Any

from assistant.providers.formats.wire import Json, loads
from assistant.providers.reply import Reply
from tools.calls.arguments import Draft
from tools.db import storable


@dataclass(eq=False)
class OpenCall:
    id: str = ""
    draft: Draft | None = None  # Started once it has a name.
    early: list[str] = field(default_factory=list)  # Arguments that came before the name.
    signature: Any = None
    is_named_again: bool = False  # After its arguments were whole: another call may follow.

    def is_whole(self) -> bool:
        fragments = self.draft.fragments if self.draft else self.early
        last = next((text for text in map(str.rstrip, reversed(fragments)) if text), "")
        if not last.endswith(("}", "null")):
            return False
        text = "".join(fragments)
        return text == "null" or loads(text.encode(errors="replace")) is not None


class CallMatcher:
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._slots: list[OpenCall] = []
        self._by_index: dict[Any, OpenCall] = {}
        self._by_id: dict[str, OpenCall] = {}

    def feed(self, entry: Json, name: str, fragment: str) -> None:
        index, call_id = entry.get("index"), str(entry.get("id") or "")
        slot = self._find(index, call_id, name)
        if slot and (draft := slot.draft):
            if slot.is_named_again and fragment.strip() and not name:
                name, slot = draft.name, None
            elif name and _starts_new_call(slot, draft, index, call_id, name, fragment):
                slot = None
        if slot is None:
            if not (call_id or name or fragment):
                return
            self._slots.append(slot := OpenCall())
        self._by_index[index] = slot
        if call_id and not slot.id:
            slot.id, self._by_id[call_id] = call_id, slot
        slot.signature = entry.get("extra_content") or slot.signature
        if name:
            self._name(slot, name)
        if slot.draft:
            self._reply.write(slot.draft, fragment)
        else:
            slot.early.append(fragment)

    def flush(self) -> None:
        """Finish the stream: add any nameless calls to the reply, and store ids and signatures."""
        for slot in self._slots:
            if slot.draft is None:
                self._name(slot, "")
        slots = {slot.draft: slot for slot in self._slots}
        ordered = [slots[draft] for draft in self._reply.drafts]
        self._reply.native["ids"] = [slot.id for slot in ordered]
        if signatures := {str(n): s.signature for n, s in enumerate(ordered) if s.signature}:
            self._reply.native["signatures"] = signatures

    def _find(self, index: Any, call_id: str, name: str) -> OpenCall | None:
        slot = None if index is None else self._by_index.get(index)
        known = self._by_id.get(call_id)
        if slot:
            return known if known and slot.id not in ("", call_id) else slot
        if known and (index is None or not name):
            return known
        if not self._slots or (index is not None and (call_id or name)):
            return None
        latest = self._slots[-1]
        return latest if index is None or not latest.is_whole() else None

    def _name(self, slot: OpenCall, name: str) -> None:
        if slot.draft is None:
            slot.draft = self._reply.open_call(name)
            self._reply.write(slot.draft, "".join(slot.early))
        elif not slot.draft.fragments:  # The name itself may come in pieces.
            so_far = slot.draft.name
            slot.draft.name = storable(name if name.startswith(so_far) else so_far + name)


def _starts_new_call(
    slot: OpenCall, draft: Draft, index: Any, call_id: str, name: str, fragment: str
) -> bool:
    """Whether a fragment with a tool name starts a new call, rather than continuing `slot`."""
    if call_id and slot.id and call_id != slot.id:
        # A server that mints an id for each fragment would have its first, empty one run as `{}`.
        return name != draft.name or index is None or not fragment or slot.is_whole()
    if name != draft.name:
        return bool(draft.fragments) or (index is None and not call_id)
    if (call_id and call_id == slot.id) or not slot.is_whole():
        return False
    slot.is_named_again = not fragment.strip()
    return not slot.is_named_again
