"""Reading PDFs, Office files and images. It runs in a child process, without Django."""

import json
from collections.abc import Iterable
from typing import NamedTuple

TOO_LONG = "It is more than this model's context can hold. Attach a part, or choose another model."


class UnreadableFile(Exception):
    """The message names the cause, for the user."""


class Extracted(NamedTuple):
    media_type: str
    text: str = ""
    left_out: str = ""  # What the file holds that `text` lacks.
    pages: int = 1
    data: bytes = b""  # For a model to look at, where text won't do.

    def pack(self) -> bytes:
        return json.dumps(self[:-1]).encode() + b"\n" + self.data

    @classmethod
    def unpack(cls, packed: bytes) -> "Extracted":
        """Read what the child wrote: a packed result, or a refusal as one JSON string."""
        head, _, data = packed.partition(b"\n")
        fields = json.loads(head)
        if isinstance(fields, str):
            raise UnreadableFile(fields)
        return cls(*fields)._replace(data=data)


def join_within(lines: Iterable[str], max_characters: int) -> str:
    """Stops reading as soon as the text is too long to be sent."""
    kept = []
    for line in lines:
        kept.append(line)
        max_characters -= len(line) + 1
        if max_characters < 0:
            raise UnreadableFile(TOO_LONG)
    return "\n".join(kept).strip()


def counted(count: int, thing: str) -> str:
    """As in "2 pictures". Nothing if there are none."""
    return f"{count} {thing}{'s' * (count > 1)}" if count else ""
