"""Prepares a tool's long results and files for storage, and writes the text that a model reads."""

import json
import re
from collections.abc import Sequence

from django.conf import settings

from tools.db import storable
from tools.extraction import Extracted, UnreadableFile
from tools.extraction.reading import read_file
from tools.models import StoredItem
from tools.results import previews
from tools.results.parts import Part, ReturnedFile, Spool
from tools.results.storage import JSON
from tools.text import compact

STORED_FROM = 8000  # Characters. A shorter result costs less to repeat than to store.
MAX_FILES = 20  # In one result.

_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]+|\\.)*+")|\s+')


def compacted(text: str) -> str:
    """Minify JSON text, keeping each number as it was written. Other text is returned as it is."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _STRING_OR_SPACE.sub(_compact_token, text)


def text_part(text: str | Spool, *, is_json: bool, cap: int) -> Part:
    """Prepare a long text result for storage, with a preview, and in whole if it fits `cap`."""
    content = Spool(storable(text).encode()) if isinstance(text, str) else text
    characters = min(cap, previews.CHARACTERS)
    preview = previews.of_json(content.rewound(), characters=characters)
    name, media_type = ("result.json", JSON) if preview else ("result.txt", "text/plain")
    whole = ""
    if not preview or content.size <= 8 * cap:  # Past that, no compacting would make it fit.
        whole = content.read().decode()
        preview = preview or previews.of_text(whole, characters=characters)
        whole = compacted(whole) if is_json and media_type == JSON else whole
    shown = whole if len(whole) <= cap else ""
    return Part(StoredItem.Kind.RESULT, name, media_type, content, preview, shown)


def file_part(file: ReturnedFile, *, cap: int) -> Part:
    """Prepare a tool's file for storage, with its text or image if that can be extracted."""
    part = Part(StoredItem.Kind.FILE, file.name, file.media_type, file.content)
    if file.is_in_text or not 0 < file.content.size <= settings.TOOLCRIB_MAX_ATTACHMENT_BYTES:
        return part
    try:
        found = read_file(file.name, file.content.read())
    except UnreadableFile as error:
        return part._replace(preview=f"It is not shown. {error.cause}")
    if found.data and found.media_type.startswith("image/"):
        return part._replace(sent=Spool(found.data), sent_type=found.media_type)
    if not found.text:
        return part._replace(preview="It has no text to show.")
    remarks, characters = remarks_on(found), min(cap, previews.CHARACTERS)
    preview = f"{remarks} {previews.of_text(found.text, characters=characters)}".lstrip()
    shown = f"{remarks} Its text:\n{found.text}".lstrip() if len(found.text) <= cap else ""
    return part._replace(preview=preview, shown=shown, text=found.text)


def remarks_on(found: Extracted) -> str:
    left_out = found.left_out and f"Its text is without {found.left_out}."
    return f"{left_out} {found.note}".strip()


def as_text(parts: Sequence[Part], items: Sequence[StoredItem], *, brief: bool = False) -> str:
    """Write the text that a model reads for stored parts: handle, then content or preview."""
    return "\n".join(_described(*pair, brief) for pair in zip(parts, items, strict=True))


def as_unstored_text(parts: Sequence[Part]) -> str:
    """Write the text that a model reads for parts that could not be stored."""
    lost = "[{} was not stored, so only this is kept of it.]\n{}"
    return "\n".join(part.shown or lost.format(part.name, part.preview) for part in parts)


def how_to_read() -> str:
    """The sentence that tells a model how to read the rest of a previewed result."""
    if settings.TOOLCRIB_RUN_CODE:
        return (
            "In run_code, all of it is the variable of that name. "
            "If you don't have run_code, say that you read only a part."
        )
    return "You can't read the rest, so say so if it matters."


def _described(part: Part, item: StoredItem, brief: bool) -> str:
    shown = "" if brief and len(part.shown) > len(part.preview) else part.shown
    if part.kind == StoredItem.Kind.FILE:
        about = f"{compact(item.name)}, {item.media_type}, {item.size:,} bytes"
        heading = f"[{item.handle}: {about}. The user can download it, and tools can take it.]"
        return f"{heading}\n{shown or part.preview}".rstrip()
    if shown:
        return f"{shown}\n[That is all of it. It is also stored as {item.handle}.]"
    heading = f"[Only a preview follows. The whole is stored as {item.handle}. {how_to_read()}]"
    return f"{heading}\n{part.preview}"


def _compact_token(match: re.Match[str]) -> str:
    string = match[1] or ""
    return compact(json.loads(string)) if "\\" in string else string
