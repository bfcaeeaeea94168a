"""Telling the model of writes that it can't see, and hiding other branches' files from it.

Each write is told with the user's message that was being answered when the branch next grew. That
place never changes, so later requests keep their cached prefix.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.utils.text import Truncator

from assistant.models import Message
from assistant.providers.prompt import PromptFile
from tools.code.spec import RUN_CODE
from tools.models import Call

MOST_LISTED, ARGUMENT_CHARACTERS, VALUE_CHARACTERS = 10, 400, 100
HEADING = (
    "[The user edited a message or asked again, so you can't see one part of this conversation. "
    "These calls were made in that part, and were not undone. Don't repeat one unless asked to."
)
UNASKED = "[Since your last answer, the user sent these calls without you, to undo or redo others."
_OUTCOMES = {
    Call.State.DONE: "ran",
    Call.State.FAILED: "failed, possibly after taking effect",
    Call.State.UNKNOWN: "may have run",
    Call.State.RUNNING: "may have run",
}


def notes_on_writes(
    branch: Sequence[Any], messages: Iterable[Any], calls: Iterable[Any]
) -> dict[int, str]:
    """Build notes that tell the model of writes made on the conversation's other branches.

    They are keyed by the number of the user's message that each follows.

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
        line = f"- {call.name} {_in_brief(call.arguments)}: {_OUTCOMES[call.state]}."
        lines[question.number].append(line)
    return {number: _note(HEADING, listed) for number, listed in lines.items()}


def notes_on_undoing(branch: Sequence[Any], calls: Iterable[Any]) -> dict[int, str]:
    """Build notes that tell the model of calls that the user sent to undo or redo others.

    They are keyed by the number of the user's next message.
    """
    questions = [message for message in branch if message.role == Message.Role.USER]
    lines = defaultdict(list)
    for call in sorted(
        (c for c in calls if c.reply is None and c.sent_at), key=lambda c: c.sent_at
    ):
        if question := next((m for m in questions if m.created > call.sent_at), None):
            lines[question.number].append(f"- {call.name} {_in_brief(call.arguments)}")
    return {number: _note(UNASKED, listed) for number, listed in lines.items()}


def handles_elsewhere(
    branch: Sequence[Any], files: Mapping[int, Sequence[PromptFile]], calls: Iterable[Any]
) -> frozenset[str]:
    """The handles of stored files and results that belong only to other branches.

    A model that wrote `file_1` out of habit would otherwise read the file that an edit replaced.
    """
    replies = {message.id for message in branch}
    elsewhere = [call for call in calls if call.reply and call.reply not in replies]
    stored = [call.stored for call in elsewhere]
    if code := [call.id for call in elsewhere if call.name == RUN_CODE.name]:
        stored += Call.objects.filter(parent__in=code).values_list("stored", flat=True)
    returned = {item["handle"] for items in stored for item in items if item["role"] != "given"}
    attached = {file.handle for listed in files.values() for file in listed}
    shown = {file.handle for message in branch for file in files.get(message.number, ())}
    return frozenset(returned | (attached - shown))


def _in_brief(arguments: Mapping[str, Any]) -> str:
    """Write a call's arguments as short JSON, truncating each long text and then the whole.

    So a mail's body doesn't hide its recipient.
    """
    brief = {
        name: Truncator(value).chars(VALUE_CHARACTERS) if isinstance(value, str) else value
        for name, value in arguments.items()
    }
    return Truncator(json.dumps(brief, ensure_ascii=False)).chars(ARGUMENT_CHARACTERS)


def _note(heading: str, lines: list[str]) -> str:
    earlier = len(lines) - MOST_LISTED
    summary = [f"- {earlier:,} earlier calls, not listed."] if earlier > 0 else []
    return "\n".join(["", heading, *summary, *lines[-MOST_LISTED:]]) + "]"
