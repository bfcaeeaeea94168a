"""Extracting the text of documents and mail, and converting images for models.

The entry point is `reading.read_file`. Each format's reader runs in a child process.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

MAX_CHARACTERS = 20_000_000
PICTURE = "[A picture or embedded object, which is not shown.]"
# Without its marks, a raised 6 after 10 would read as 106.
MARKS = {"superscript": "^({})", "subscript": "_({})", "strike": "~~{}~~", "vanish": "[hidden: {}]"}


class UnreadableFile(Exception):
    """Raised when a file can't be read. The first sentence is the cause, and the rest advice."""

    @property
    def cause(self) -> str:
        return str(self).partition(". ")[0].removesuffix(".") + "."


class Extracted(NamedTuple):
    """What was read from a file: its text, or bytes for a model to look at."""

    media_type: str  # Of `data`, if there is any.
    text: str = ""
    left_out: str = ""  # What the file holds that `text` lacks, such as "3 pictures".
    note: str = ""  # Sentences on how it was read, for the user and the model.
    pages: int = 1
    data: bytes = b""  # For a model to look at, where text won't do.

    def pack(self) -> bytes:
        """Serialize the content for the parent process: a line of JSON, then the bytes."""
        return json.dumps(self[:-1]).encode() + b"\n" + self.data

    @classmethod
    def unpack(cls, packed: bytes) -> "Extracted":
        """Parse a reader process's output, raising `UnreadableFile` if it is a refusal."""
        head, _, data = packed.partition(b"\n")
        fields = json.loads(head)
        if isinstance(fields, str):
            raise UnreadableFile(fields)
        return cls(*fields)._replace(data=data)


def join_within_limit(lines: Iterable[str]) -> str:
    """Join lines into one text. Raise `UnreadableFile` as soon as it is over the length limit."""
    kept, length = [], 0
    for line in lines:
        kept.append(line)
        if (length := length + len(line) + 1) > MAX_CHARACTERS:
            raise UnreadableFile(f"Its text is over {MAX_CHARACTERS:,} characters. Attach a part.")
    return "\n".join(kept).strip()


def counted(count: int, thing: str) -> str:
    """Format a count with its noun, such as "2 pictures". Return "" for zero."""
    return f"{count} {thing}{'s' * (count > 1)}" if count else ""


def listed(*things: str) -> str:
    return " and ".join(filter(None, things))


def table_row(cells: Iterable[str]) -> str:
    escaped = (cell.strip().replace("|", "\\|").replace("\n", "<br>") for cell in cells)
    return f"| {' | '.join(escaped)} |"
