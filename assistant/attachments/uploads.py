"""From an uploaded file to what a model is sent, or to a refusal that names the file and cause."""

import io
import json
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile

from assistant.attachments.child import extract_in_child
from assistant.attachments.extraction import TOO_LONG, UnreadableFile
from assistant.providers.context import BYTES_PER_TOKEN, file_tokens
from assistant.providers.model import ChatModel
from assistant.providers.prompt import File
from tools.db import storable

KINDS_BY_START = {
    b"%PDF-": "pdf",
    b"PK\x03\x04": "office",
    b"\x89PNG": "image",
    b"\xff\xd8\xff": "image",
    b"GIF87a": "image",
    b"GIF89a": "image",
}
KINDS_BY_SUFFIX = {".pdf": "pdf", ".docx": "office", ".xlsx": "office"} | dict.fromkeys(
    [".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic"], "image"
)
OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"
SHARE_OF_ROOM = 0.9  # The rest is for the system prompt, the tools and the message.


class Upload(NamedTuple):
    original: bytes
    file: File


def read_uploads(uploads: Sequence["UploadedFile[bytes]"], *, model: ChatModel) -> list[Upload]:
    """Read every file, or raise ValidationError. It blocks, so keep it off the event loop."""
    if len(uploads) > settings.TOOLCRIB_MAX_ATTACHMENTS:
        raise ValidationError(f"Attach at most {settings.TOOLCRIB_MAX_ATTACHMENTS} files at once.")
    room = model.prompt_tokens
    free = int(room * SHARE_OF_ROOM)
    read: list[Upload] = []
    for upload in uploads:
        name = storable(upload.name or "file")
        try:
            original = _content(upload)
            file = _for_model(_read(name, original, max_characters=room * BYTES_PER_TOKEN), model)
            free -= file_tokens(file, room)
            if free < 0:
                raise UnreadableFile(f"With the files before it: {TOO_LONG}" if read else TOO_LONG)
        except UnreadableFile as error:
            raise ValidationError(f"{name} can't be used. {error}") from None
        read.append(Upload(original, file))
    return read


def _content(upload: "UploadedFile[bytes]") -> bytes:
    limit = settings.TOOLCRIB_MAX_ATTACHMENT_BYTES
    if (upload.size or 0) > limit:
        raise UnreadableFile(f"It is larger than the limit of {limit / 1e6:g} MB.")
    if not upload.size:
        raise UnreadableFile("It is empty.")
    return bytes(upload.read())


def _read(name: str, data: bytes, *, max_characters: int) -> File:
    if data.startswith(OLD_OFFICE_START):
        raise UnreadableFile(
            "It has a password, or is in an old Office format. Save it as .docx, .xlsx or PDF, "
            "without a password."
        )
    by_start = (kind for start, kind in KINDS_BY_START.items() if data.startswith(start))
    kind = next(by_start, KINDS_BY_SUFFIX.get(PurePath(name).suffix.lower()))
    if kind is None:
        return File(name, "text/plain", _text(data))
    found = extract_in_child(kind, data, max_characters=max_characters)
    text = storable(found.text)
    return File(name, found.media_type, text, found.data, found.pages, found.left_out)


def _text(data: bytes) -> str:
    """A legacy code page is refused, since a wrong guess would silently change the text."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError:
        text = None
    if "\0" in (data.decode("latin-1") if text is None else text):
        raise UnreadableFile(
            "It holds NUL bytes, so it isn't text. Attach text, CSV, PDF, DOCX, XLSX or an image."
        )
    if text is None:
        raise UnreadableFile('Its encoding isn\'t UTF-8. Save it as UTF-8 (in Excel, "CSV UTF-8").')
    if not text.strip():
        raise UnreadableFile("It is empty.")
    return text


def _for_model(file: File, model: ChatModel) -> File:
    """A PDF with some text falls back on that text, and `left_out` tells the user."""
    if not file.data:
        return file
    is_taken, room = model.takes_media, model.prompt_tokens
    if file.text and (not is_taken or file_tokens(file, room) > room * SHARE_OF_ROOM):
        return file._replace(data=b"")
    if not is_taken:
        what = "is an image" if file.is_image else "has no text, only scans or pictures"
        raise UnreadableFile(f"It {what}, and this model reads only text. Choose another model.")
    return file
