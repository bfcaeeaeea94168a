"""The lines that Toolcrib adds below a model's answer: links to approvals and files, and notices.

They come back in the client's history, and are taken out of it so that no model imitates them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from uuid import UUID

from django.conf import settings

from assistant.conversations.representation import PublicFile
from tools.calls.approvals import link_to
from tools.models import Call

MARK = "**Toolcrib:** "
MOST_LINKS = 10
_APPROVAL = re.compile(r"/approvals/\?call=([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


def write(notices: Iterable[str], files: Sequence[PublicFile], questions: Mapping[str, str]) -> str:
    """Write the lines that end an answer: notices, and links to files and to waiting calls.

    `questions` has what each waiting call asks, by the call's id.
    """
    lines = [*notices, *map(_file_link, files[-MOST_LINKS:])]
    lines += [f"{text} {link_to(Call(pk=id))}" for id, text in list(questions.items())[:MOST_LINKS]]
    if (more := len(questions) - MOST_LINKS) > 0:
        lines.append(f"{more:,} more calls wait on the same page.")
    return "\n\n".join(MARK + " ".join(line.split()) for line in lines)


def split(answer: str) -> tuple[str, list[UUID]]:
    """Return an answer without its footer, and the ids of the calls that the footer links to."""
    lines, footer = answer.rstrip().split("\n"), []
    while lines and (lines[-1].startswith(MARK) or not lines[-1].strip()):
        footer.append(lines.pop())
    return "\n".join(lines), [UUID(id) for line in footer[::-1] for id in _APPROVAL.findall(line)]


def _file_link(file: PublicFile) -> str:
    name = re.sub(r"[^\w .-]", "_", file["name"])  # A tool chose it, so it may not be Markdown.
    return f"[{name}]({settings.TOOLCRIB_URL}/api/attachments/{file['id']}/)"
