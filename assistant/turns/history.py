"""A stored conversation as the model, and selection, read it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from assistant.attachments.storage import files_of
from assistant.conversations.branches import branch
from assistant.models import Conversation, Message
from assistant.providers.prompt import AssistantMessage, PastCall, PromptFile, UserMessage
from assistant.turns.other_branches import handles_elsewhere, notes_on_writes
from selection.offer import Utterance
from tools.models import Call

History = list[UserMessage | AssistantMessage]

UTTERANCES_FOR_SELECTION = 12


def load_history(conversation: Conversation, *, end: UUID) -> tuple[History, frozenset[str]]:
    """The branch up to the message `end`, and the handles that belong only to other branches.

    Call this only when each of the branch's calls has a result.
    """
    columns = ("number", "id", "parent", "role", "text", "context", "reasoning", "native")
    messages = list(conversation.messages.values_list(*columns, named=True))
    rows, notes, hidden = branch(messages, end=end), {}, frozenset[str]()
    files = files_of(conversation.pk) if conversation.has_attachments else {}
    calls: dict[UUID, list[PastCall]] = defaultdict(list)
    if len(messages) > 1:
        fields = (
            "reply",
            "id",
            "name",
            "written",
            "result",
            "state",
            "edited",
            "arguments",
            "preview",
            "stored",
            "read_only",
        )
        stored = Call.objects.filter(conversation_id=conversation.pk, parent=None)
        made = list(stored.order_by("position").values_list(*fields, named=True))
        for call in made:
            calls[call.reply].append(past_call(call))
        if len(rows) < len(messages):
            notes = notes_on_writes(rows, messages, made)
            hidden = handles_elsewhere(rows, files, made)
    history: History = [
        UserMessage(text, context + notes.get(number, ""), files.get(number, ()))
        if role == Message.Role.USER
        else AssistantMessage(text, reasoning, calls[id], native)
        for number, id, _, role, text, context, reasoning, native in rows
    ]
    return history, hidden


def past_call(call: Any) -> PastCall:
    """From a `Call`, or a row with its fields."""
    edit = ""
    if call.edited:
        ran = json.dumps(call.arguments, ensure_ascii=False)
        edit = f"[The user edited the arguments before approving. What ran: {ran}]\n"
    images = [
        PromptFile(
            entry["name"],
            entry["sent_type"],
            "",
            handle=entry["handle"],
            path=entry["sent"],
            stored_size=entry["sent_size"],
        )
        for entry in call.stored
        if entry["role"] == "returned" and entry["sent"]
    ]
    result, preview = edit + call.result, call.preview and edit + call.preview
    is_error = call.state != Call.State.DONE
    return PastCall(call.id, call.name, call.written, result, is_error, preview, images or ())


def dialogue_of(history: Sequence[UserMessage | AssistantMessage]) -> list[Utterance]:
    """The latest messages, ending in the user's."""
    end = len(history)
    while not isinstance(history[end - 1], UserMessage):
        end -= 1
    return [
        Utterance("user", message.text or " ".join(file.name for file in message.files))
        if isinstance(message, UserMessage)
        else Utterance("assistant", message.text, tuple(call.name for call in message.calls))
        for message in history[max(0, end - UTTERANCES_FOR_SELECTION) : end]
    ]
