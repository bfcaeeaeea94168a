"""A conversation as a Markdown document, which marks the answers that are not complete."""

import re
from collections import defaultdict
from collections.abc import Iterator
from uuid import UUID

from assistant.conversations.representation import PublicMessage, public_messages
from assistant.models import Conversation, Turn

ONE_BRANCH = (
    "*This is the branch that was shown at the time of export. The other versions are in the JSON "
    "export, and in the export with files.*"
)
ENDINGS: dict[str, str] = {
    Turn.State.RUNNING: "The answer was still being written at the time of export.",
    Turn.State.CANCELLED: "The answer was stopped before it ended.",
    Turn.State.FAILED: "The answer failed before it ended.",
}


def as_markdown(conversation: Conversation) -> str:
    blocks, speaker = [f"# {_span(conversation.title)}"], ""
    messages = public_messages(conversation)
    if any(message["versions"] for message in messages):
        blocks.append(ONE_BRANCH)
    remarks = _remarks(conversation, messages)
    for message in messages:
        if message["role"] != speaker:
            speaker = message["role"]
            blocks.append(f"## {speaker.capitalize()}")
        blocks += filter(None, _blocks(message))
        blocks += [f"> **{_span(remark)}**" for remark in remarks[message["id"]]]
    return "\n\n".join(blocks) + "\n"


def _remarks(conversation: Conversation, branch: list[PublicMessage]) -> dict[UUID, list[str]]:
    """The notices and bad endings of a conversation's turns, by the message that each follows.

    A turn is left out if its answer was replaced, or if it added nothing and is not the latest.
    """
    last_of = dict(conversation.messages.values_list("turn", "id"))
    answered = {message["parent"] for message in branch if message["role"] == "assistant"}
    turns = list(conversation.turns.order_by("created"))
    remarks: dict[UUID, list[str]] = defaultdict(list)
    for turn in turns:
        if end := last_of.get(turn.pk, turn.after if turn == turns[-1] else None):
            remarks[end] += turn.notices
            if turn.state in ENDINGS and end not in answered:
                remarks[end].append(f"{ENDINGS[turn.state]} {turn.error}")
    return remarks


def _blocks(message: PublicMessage) -> Iterator[str]:
    if versions := message["versions"]:
        yield f"*Version {versions.index(message['id']) + 1} of {len(versions)}*"
    for file in message["attachments"]:
        yield f"Attached: {_span(file['name'])} (`{file['handle']}`)"
    yield _closed(message["text"])
    for call in message["calls"]:
        edited = ", edited by the user" if call["edited"] else ""
        yield f"Call to {_span(call['name'])} ({call['state'].replace('_', ' ')}{edited}):"
        yield _fenced(call["arguments_text"] or call["written"], "json")
        yield "\n".join(
            f"- The code called {_span(made['name'])} ({made['state']}): {_span(made['written'])}"
            for made in call["calls"]
        )
        yield _fenced(call["result"], "text")
        for file in [*(file for made in call["calls"] for file in made["files"]), *call["files"]]:
            yield f"Returned: {_span(file['name'])} (`{file['handle']}`)"


def _closed(text: str) -> str:
    """Close any code fence or HTML block that a Markdown text leaves open.

    It would swallow the rest of the document.
    """
    if not re.search("```|~~~|<", text):
        return text
    from markdown_it import MarkdownIt  # Slow to import, and seldom needed.

    last = MarkdownIt("commonmark").disable("inline").parse(f"{text}\n\n# Next")[-1]
    if last.type == "fence":
        return f"{text}\n{last.markup}"
    return _fenced(text, "text") if last.type == "html_block" else text


def _span(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str, language: str) -> str:
    """Wrap a text in a Markdown code fence that is longer than any inside it. "" stays ""."""
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return text and f"{fence}{language}\n{text}\n{fence}"
