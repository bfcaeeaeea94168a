"""Telling the model of writes that ran on branches that it doesn't read.

Each write is told with the user's message that was being answered when the branch next grew. That
place never changes, so later requests keep their cached prefix.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.utils.text import Truncator

from assistant.models import Message
from tools.models import Call

MOST_LISTED, ARGUMENT_CHARACTERS = 10, 400
HEADING = (
    "[The user edited a message or asked again, so you can't see one part of this conversation. "
    "These calls were made in that part, and were not undone. Don't repeat one unless asked to."
)
_OUTCOMES = {
    Call.State.DONE: "ran",
    Call.State.FAILED: "failed, possibly after taking effect",
    Call.State.UNKNOWN: "may have run",
    Call.State.RUNNING: "may have run",
}


def notes_on_writes(
    branch: Sequence[Any], messages: Iterable[Any], calls: Iterable[Any]
) -> dict[int, str]:
    """What to add to the user's messages on the branch, by their numbers.

    `messages` and `calls` are all of the conversation's. Results are left out, since text from
    outside must not reach the model as the user's.
    """
    numbers = [message.number for message in branch]
    shown = set(numbers)
    elsewhere = {m.id: m.number for m in messages if m.number not in shown}
    writes = [c for c in calls if c.reply in elsewhere and not c.read_only and c.state in _OUTCOMES]
    lines = defaultdict(list)
    for call in sorted(writes, key=lambda call: elsewhere[call.reply]):
        until_next = branch[: bisect_right(numbers, elsewhere[call.reply]) + 1]
        question = next(m for m in reversed(until_next) if m.role == Message.Role.USER)
        arguments = Truncator(json.dumps(call.arguments, ensure_ascii=False))
        line = f"- {call.name} {arguments.chars(ARGUMENT_CHARACTERS)}: {_OUTCOMES[call.state]}."
        lines[question.number].append(line)
    return {number: _note(listed) for number, listed in lines.items()}


def _note(lines: list[str]) -> str:
    earlier = len(lines) - MOST_LISTED
    summary = [f"- {earlier:,} earlier calls, not listed."] if earlier > 0 else []
    return "\n".join(["", HEADING, *summary, *lines[-MOST_LISTED:]]) + "]"
