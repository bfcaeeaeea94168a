"""A conversation as a Markdown document."""

import re
from collections.abc import Iterator

from assistant.conversations.representation import PublicMessage, public_messages
from assistant.models import Conversation

ONE_BRANCH = (
    "*This is the branch that was shown at the time of export. The other versions are in the JSON "
    "export, and in the export with files.*"
)


def as_markdown(conversation: Conversation) -> str:
    blocks, speaker = [f"# {_span(conversation.title)}"], ""
    messages = public_messages(conversation)
    if any(message["versions"] for message in messages):
        blocks.append(ONE_BRANCH)
    for message in messages:
        if message["role"] != speaker:
            speaker = message["role"]
            blocks.append(f"## {speaker.capitalize()}")
        blocks += filter(None, _blocks(message))
    return "\n\n".join(blocks) + "\n"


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
    """The text, with no block left open that would swallow the rest of the document."""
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
    """In a fence longer than any that the text holds, so that the text stays text."""
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return text and f"{fence}{language}\n{text}\n{fence}"
