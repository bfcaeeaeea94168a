"""Recognising what a chat application asks for itself, such as a title, tags or follow-ups.

The protocol has no mark for these, so they are known by the applications' default prompts.
"""

import re

from assistant.completions.request import ChatRequest

TASK_HEADER = "X-Toolcrib-Task"  # With any value, it marks a request whose prompt is not known.

_PROMPTS = re.compile(
    # Open WebUI. A user's question about a document begins the same way, but ends otherwise.
    r"### Task:.*</chat_history>\s*$"
    r"|### Task:\s*You are an autocompletion system"
    r"|Your task is to reflect the speaker's likely facial expression"
    r"|Available Tools: .*Your task is to choose and return the correct tool"
    # LibreChat.
    r"|(Provide|Please generate) a concise, 5-word-or-less title"
    r"|Write a concise title for this conversation in the",
    re.DOTALL,
)


def is_task(asked: ChatRequest) -> bool:
    """Whether the request is a chat client's background task, such as writing a title.

    It is if the last message, or the system message, begins like one of the known prompts.
    """
    return any(map(_PROMPTS.match, (asked.exchanges[-1].question, asked.system)))
