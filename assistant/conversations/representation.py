"""Serialising calls, turns and messages for clients, in both events and responses."""

import json
from collections import defaultdict
from typing import Any, TypedDict
from uuid import UUID

from assistant.conversations.branches import branch, current_branch
from assistant.models import Attachment, Conversation, Turn
from tools.calls.allowances import can_allow
from tools.calls.files import ItemRecord, records
from tools.calls.retention import without_passages
from tools.code.spec import RUN_CODE
from tools.effects.describe import Effect
from tools.models import Call, Channel, User

LONGEST_INDENTED = 20_000  # Indenting is slow, and can make deep arguments sixty times as long.
LONGEST_FROM_CODE = 1000  # Characters shown of the arguments of a call that code made.


class PublicFile(TypedDict):
    id: UUID
    handle: str
    name: str
    size: int
    media_type: str
    is_image: bool


class PublicCallFromCode(TypedDict):
    id: UUID
    name: str
    state: str
    written: str
    milliseconds: float | None
    files: list[PublicFile]


class PublicCall(TypedDict):
    id: UUID
    name: str
    state: str
    written: str
    arguments_text: str | None
    result: str
    milliseconds: float | None
    rank: int | None
    edited: bool
    read_only: bool
    connect_url: str
    approvers: list[str]
    confirmed: bool
    queued: bool
    paused: str
    reason: str
    effect: Effect | None
    can_allow: bool
    approver: str
    allowance: str
    reply: UUID | None
    can_undo: bool
    can_bring_back: bool
    files: list[PublicFile]
    given_files: list[PublicFile]
    whole_result: PublicFile | None
    calls: list[PublicCallFromCode]


class PublicApproval(TypedDict):
    id: UUID
    name: str
    source: str
    state: str
    arguments_text: str | None
    given_files: list[PublicFile]
    requester: str
    created: str
    channel: str
    token_name: str
    conversation: UUID | None
    reply: UUID | None
    approvers: list[str]
    confirmed: bool
    queued: bool
    paused: str
    reason: str
    effect: Effect | None
    can_allow: bool
    is_own: bool


class PublicTurn(TypedDict):
    id: UUID
    state: str
    error: str
    after: UUID | None
    replaces: UUID | None
    selection: dict[str, Any] | None
    notices: list[str]
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usage_is_estimate: bool
    cost: float | None


class PublicMessage(TypedDict):
    id: UUID
    parent: UUID | None
    versions: list[UUID]
    turn: UUID
    role: str
    text: str
    reasoning: str
    created: str
    attachments: list[PublicFile]
    calls: list[PublicCall]


def public_call(call: Call) -> PublicCall:
    # As text, because a browser that parsed them would round large numbers.
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    if len(arguments) <= LONGEST_INDENTED:
        arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2)
    returned = [entry for entry in call.stored if entry["role"] == "returned"]
    return {
        "id": call.id,
        "name": call.name,
        "state": call.state,
        "written": call.written,
        "arguments_text": None if call.arguments is None else arguments,
        "result": call.result,
        "milliseconds": call.milliseconds,
        "rank": call.rank,
        "edited": call.edited,
        "read_only": call.read_only,
        "connect_url": call.connect_url,
        "approvers": call.approvers,
        "confirmed": call.confirmed_at is not None,
        "queued": call.is_queued,
        "paused": call.paused,
        "approver": call.approver,
        "reason": call.reason,
        "effect": call.effect,
        "can_allow": can_allow(call),
        "allowance": call.allowance,
        "reply": call.reply,
        "can_undo": call.can_undo,
        "can_bring_back": call.can_bring_back,
        "files": _returned_files(call),
        "given_files": [_public_file(entry) for entry in call.stored if entry["role"] == "given"],
        "whole_result": next((_public_file(e) for e in returned if e["kind"] == "result"), None),
        "calls": [_public_call_from_code(made) for made in call.made],
    }


def _public_call_from_code(call: Call) -> PublicCallFromCode:
    cut = "…" if len(call.written) > LONGEST_FROM_CODE else ""
    return {
        "id": call.id,
        "name": call.name,
        "state": call.state,
        "written": call.written[:LONGEST_FROM_CODE] + cut,
        "milliseconds": call.milliseconds,
        "files": _returned_files(call),
    }


def _returned_files(call: Call) -> list[PublicFile]:
    return [_public_file(e) for e in call.stored if e["role"] == "returned" and e["kind"] == "file"]


def public_approval(call: Call, *, viewer: User) -> PublicApproval:
    """Serialise a call for its approver, hiding what a second approver may not see."""
    public, is_own = public_call(call), call.user_id == viewer.pk
    return {
        "id": call.id,
        "name": call.name,
        "source": call.source_name,
        "state": call.state,
        "arguments_text": public["arguments_text"],
        "given_files": public["given_files"],
        "requester": call.user.username,
        "created": call.created.isoformat(),
        "channel": call.channel,
        "token_name": call.workspace.name,
        "conversation": call.workspace.conversation_id if is_own else None,
        "reply": call.reply,
        "approvers": call.approvers,
        "confirmed": public["confirmed"],
        "queued": call.is_queued,
        "paused": call.paused,
        "is_own": is_own,
        "can_allow": is_own and public["can_allow"],
        "reason": call.reason,
        "effect": call.effect if is_own else without_passages(call.effect),
    }


def _public_file(entry: ItemRecord) -> PublicFile:
    return {
        "id": UUID(entry["id"]),
        "handle": entry["handle"],
        "name": entry["name"],
        "size": entry["size"],
        "media_type": entry["media_type"],
        "is_image": entry["sent_type"].startswith("image/"),
    }


def public_turn(turn: Turn) -> PublicTurn:
    return {
        "id": turn.id,
        "state": turn.state,
        "error": turn.error,
        "after": turn.after,
        "replaces": turn.replaces,
        "selection": turn.selection,
        "notices": turn.notices,
        "input_tokens": turn.input_tokens,
        "cached_tokens": turn.cached_tokens,
        "output_tokens": turn.output_tokens,
        "usage_is_estimate": turn.usage_is_estimate,
        "cost": None if turn.total_cost is None else float(turn.total_cost),
    }


def public_turns(conversation: Conversation) -> list[PublicTurn]:
    return [public_turn(turn) for turn in conversation.turns.order_by("created")]


def _calls_of(conversation: Conversation) -> list[Call]:
    """The calls that the model made or proposed, each with its code's calls in `made`."""
    every = Call.objects.filter(workspace=conversation.pk).order_by("created", "position")
    calls = list(every.filter(reply__isnull=False).defer("timeline"))
    if any(call.name == RUN_CODE.name for call in calls):
        made = defaultdict(list)
        for call in every.filter(channel=Channel.CODE).defer(
            "timeline", "arguments", "result", "preview"
        ):
            made[call.parent].append(call)
        for call in calls:
            call.made = made[call.id]
    return calls


def public_messages(conversation: Conversation, *, others: bool = False) -> list[PublicMessage]:
    """Serialise the messages of the current branch or, with `others`, of all other branches."""
    # Messages first: a reply and its calls are committed together, so none is seen without them.
    columns = ("number", "id", "parent", "visited", "turn", "role", "text", "reasoning", "created")
    rows = list(conversation.messages.values_list(*columns, named=True))
    children = defaultdict(list)
    for row in rows:
        children[row.parent].append(row.id)
    shown = _shown(conversation, rows)
    rows = [row for row in rows if (row.id in shown) != others]
    calls = defaultdict(list)
    for call in _calls_of(conversation):
        calls[call.reply].append(public_call(call))
    files: dict[int, list[PublicFile]] = defaultdict(list)
    attached = Attachment.objects.filter(message__conversation=conversation)
    for each in attached.select_related("stored").defer("preview", "stored__text"):
        files[each.message_id] += map(_public_file, records([each.stored], "given"))
    return [
        {
            "id": id,
            "parent": parent,
            "versions": children[parent] if len(children[parent]) > 1 else [],
            "turn": turn,
            "role": role,
            "text": text,
            "reasoning": reasoning,
            "created": created.isoformat(),
            "attachments": files[number],
            "calls": calls[id],
        }
        for number, id, parent, _, turn, role, text, reasoning, created in rows
    ]


def _shown(conversation: Conversation, rows: list[Any]) -> set[UUID]:
    """The ids of the messages to show: the current branch, less an answer being regenerated."""
    if shown := current_branch(rows):
        retrying = conversation.turns.filter(state=Turn.State.RUNNING, replaces=shown[-1].id)
        if after := retrying.values_list("after", flat=True).first():
            shown = branch(rows, end=after)
    return {row.id for row in shown}
