"""Loading a stored conversation as messages for the model and for tool selection."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from django.utils import timezone

from assistant.attachments.storage import files_of
from assistant.conversations.branches import branch
from assistant.models import Conversation, Message
from assistant.providers.model import ChatModel
from assistant.providers.prompt import AssistantMessage, PastCall, PromptFile, UserMessage
from assistant.turns.other_branches import handles_elsewhere, notes_on_undoing, notes_on_writes
from assistant.turns.tool_log import Entry, History
from selection.offer import Utterance
from tools.calls import plans, shown
from tools.calls.gate import ATTACHMENTS
from tools.models import Call, Channel
from tools.permissions import Permitted

UTTERANCES_FOR_SELECTION = 12


class Branch(NamedTuple):
    """One branch of a conversation as the model reads it: its messages and offered tools."""

    messages: History
    tools: list[Entry]  # What the model was given after each message.
    hidden_handles: frozenset[str]  # Those that belong only to other branches.
    today: str  # A line for the system prompt, if the messages are not dated.
    last_reply_at: datetime | None  # On any branch.
    quoted: list[str]  # The answers and tool results that came in a client's history.

    def has_lost_cache(self, model: ChatModel) -> bool:
        """Whether the provider's prompt cache is gone, after a pause or a change of model."""
        replies = [m for m in self.messages if isinstance(m, AssistantMessage)]
        if not (replies and self.last_reply_at):
            return False
        idle = (timezone.now() - self.last_reply_at).total_seconds()
        has_expired = idle > model.cache_seconds and not model.is_local
        return has_expired or replies[-1].native.get("model", model.name) != model.name


def load_history(
    conversation: Conversation,
    *,
    end: UUID,
    model: ChatModel,
    permitted: Permitted,
    messages: Sequence[Any] = (),
) -> Branch:
    """Load the conversation's branch that ends at the message `end`, in the prompt's form.

    Each of its calls must have a result. A caller that has all its `messages` saves a query.

    Each of the user's messages says when it was sent, except to a local model with tools, for which
    `today` gives the last one's day. It would take a dated message for a record, and not act on it.
    """
    dated = not (model.is_local and permitted.tools)
    columns = (
        "number",
        "id",
        "parent",
        "role",
        "text",
        "reasoning",
        "native",
        "created",
        "time_zone",
        "tools",
        "restarts_tools",
        "is_imported",
    )
    messages = messages or list(conversation.messages.values_list(*columns, named=True))
    rows, notes, hidden = branch(messages, end=end), {}, frozenset[str]()
    files = files_of(conversation.pk) if ATTACHMENTS in conversation.workspace.sources_read else {}
    calls: dict[UUID, list[Any]] = defaultdict(list)
    undone: dict[int, str] = {}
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
            "shown",
            "stored",
            "read_only",
            "proposals",
            "parent",
            "sent_at",
        )
        stored = Call.objects.filter(workspace=conversation.pk)
        stored = stored.exclude(channel__in=[Channel.CODE, Channel.LOOK_UP])
        made = list(stored.order_by("position").values_list(*fields, named=True))
        for call in made:
            if call.parent is None:  # The model reads of a plan only its summary.
                calls[call.reply].append(call)
        undone = notes_on_undoing(rows, made)
        if len(rows) < len(messages):
            notes = notes_on_writes(rows, messages, made)
            hidden = handles_elsewhere(rows, files, made)
    history: History = []
    today = ""
    for row in rows:
        if row.role == Message.Role.ASSISTANT:
            past = past_calls(calls[row.id])
            history.append(AssistantMessage(row.text, row.reasoning, past, row.native))
            continue
        sent, line = row.created.astimezone(ZoneInfo(row.time_zone or "UTC")), ""
        zone = f"in the user's time zone, {sent.tzinfo}"
        if dated:
            line = f"[Sent on {sent:%A %Y-%m-%d at %H:%M}, {zone}.]"
        else:  # Without the time of day, which would empty the cache every minute.
            today = f"\n\nToday is {sent:%A %Y-%m-%d}, {zone}."
        context = (line + notes.get(row.number, "") + undone.get(row.number, "")).strip()
        history.append(UserMessage(row.text, context, files.get(row.number, ())))
    tools = [Entry(row.id, row.tools, row.restarts_tools) for row in rows]
    replied = (row.created for row in messages if row.role == Message.Role.ASSISTANT)
    quoted = [row.text for row in rows if row.is_imported and row.role == Message.Role.ASSISTANT]
    return Branch(history, tools, hidden, today, max(replied, default=None), quoted)


def past_calls(calls: Sequence[Any]) -> list[PastCall]:
    """Convert one reply's stored calls, with their results, to the prompt's form. It may query."""
    return [*map(_past_call, calls, shown.texts_of(calls))]


def _past_call(call: Any, text: str) -> PastCall:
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
    result, preview = edit + text, edit + call.preview if 0 < len(call.preview) < len(text) else ""
    if call.proposals:
        summary = f"\n{plans.summary(call.id)}"
        result, preview = result + summary, preview and preview + summary
    is_error = call.state != Call.State.DONE
    return PastCall(call.id, call.name, call.written, result, is_error, preview, images or ())


def dialogue_of(history: Sequence[UserMessage | AssistantMessage]) -> list[Utterance]:
    """Convert the latest messages, up to the user's last, to the input of tool selection."""
    end = len(history)
    while not isinstance(history[end - 1], UserMessage):
        end -= 1
    return [
        Utterance("user", message.text or " ".join(file.name for file in message.files))
        if isinstance(message, UserMessage)
        else Utterance("assistant", message.text, tuple(call.name for call in message.calls))
        for message in history[max(0, end - UTTERANCES_FOR_SELECTION) : end]
    ]
