"""What a share shows of a conversation. A field that is not copied here is never shared.

Without results, a call is its name and state alone: arguments often repeat earlier results, and
those of a plan or an undo are made from them. Reasoning, what a card looked up, turns' errors and
other branches are never copied.
"""

import json
from collections.abc import Iterator
from typing import TypedDict

from assistant.conversations.representation import (
    PublicCall,
    PublicFile,
    PublicMessage,
    public_messages,
)
from assistant.models import Conversation
from tools.text import sha256_of


class SharedFile(TypedDict):
    id: str
    handle: str
    name: str
    size: int
    is_image: bool


class SharedCall(TypedDict):
    name: str
    state: str
    arguments_text: str
    result: str
    files: list[SharedFile]


class SharedMessage(TypedDict):
    role: str
    text: str
    turn_state: str  # On a turn's last message, and otherwise empty.
    attachments: list[SharedFile]
    attachments_left_out: int
    calls: list[SharedCall]


class Snapshot(TypedDict):
    title: str
    messages: list[SharedMessage]


def take(conversation: Conversation, *, with_results: bool) -> Snapshot:
    """Build a shareable snapshot of the conversation's title and the messages of its current
    branch.
    """
    messages = public_messages(conversation)
    states = dict(conversation.turns.values_list("id", "state"))
    last_of_turn = {message["turn"]: message["id"] for message in messages}
    endings = {id: states[turn] for turn, id in last_of_turn.items()}
    return {
        "title": conversation.title,
        "messages": [_message(m, endings.get(m["id"], ""), with_results) for m in messages],
    }


def digest_of(snapshot: Snapshot) -> str:
    return sha256_of(json.dumps(snapshot))


def file_ids(snapshot: Snapshot) -> Iterator[str]:
    for message in snapshot["messages"]:
        yield from (file["id"] for file in message["attachments"])
        yield from (file["id"] for call in message["calls"] for file in call["files"])


def _message(message: PublicMessage, turn_state: str, with_results: bool) -> SharedMessage:
    attached = message["attachments"]
    return {
        "role": message["role"],
        "text": message["text"],
        "turn_state": turn_state,
        "attachments": [_file(file) for file in attached] if with_results else [],
        "attachments_left_out": 0 if with_results else len(attached),
        "calls": [_call(call, with_results) for call in message["calls"]],
    }


def _call(call: PublicCall, with_results: bool) -> SharedCall:
    shared: SharedCall = {
        "name": call["name"],
        "state": call["state"],
        "arguments_text": "",
        "result": "",
        "files": [],
    }
    if with_results:
        files = [file for made in call["calls"] for file in made["files"]] + call["files"]
        files += [call["whole_result"]] if call["whole_result"] else []
        shared["arguments_text"] = call["arguments_text"] or call["written"]
        shared["result"] = "" if call["connect_url"] else call["result"]  # The link is personal.
        shared["files"] = [_file(file) for file in files]
    return shared


def _file(file: PublicFile) -> SharedFile:
    return {
        "id": str(file["id"]),
        "handle": file["handle"],
        "name": file["name"],
        "size": file["size"],
        "is_image": file["is_image"],
    }
