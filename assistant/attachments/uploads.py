"""Reading uploaded files into what a model is sent, or refusing each by name with the cause."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile

from assistant.providers.context import file_tokens
from assistant.providers.model import ChatModel
from assistant.providers.prompt import PromptFile
from tools.calls.files import file_arguments
from tools.db import storable
from tools.extraction import UnreadableFile
from tools.extraction.reading import read_file
from tools.models import Tool
from tools.results import previews
from tools.results.contents import how_to_read
from tools.results.parts import BYTES

SHARE_OF_ROOM = 0.9  # The rest is for the system prompt, the tools and the message.
TOO_LONG = "It is more than this model's context can hold. Attach a part, or choose another model."


class Upload(NamedTuple):
    original: bytes
    text: str  # All that could be read.
    file: PromptFile  # As the model is sent it.


def read_uploads(
    uploads: Sequence["UploadedFile[bytes]"], *, model: ChatModel, tools: Iterable[Tool] = ()
) -> list[Upload]:
    """Extract each uploaded file's content and fit it to the model's context.

    Raises a ValidationError that names each file that can't be used.

    A file that can't be read is accepted if one of the user's `tools` takes files. This blocks, so
    keep it off the event loop.
    """
    if len(uploads) > settings.TOOLCRIB_MAX_ATTACHMENTS:
        raise ValidationError(f"Attach at most {settings.TOOLCRIB_MAX_ATTACHMENTS} files at once.")
    room = model.prompt_tokens
    free = int(room * SHARE_OF_ROOM)
    read: list[Upload] = []
    refusals: list[str] = []
    is_for_tools = any(map(file_arguments, tools))
    for position, upload in enumerate(uploads):
        name = storable(upload.name or "file")
        try:
            original = _content(upload)
            try:
                whole = _for_model(_read(name, original), model)
            except UnreadableFile as error:
                if not is_for_tools:
                    raise
                whole = _unread(name, len(original), error)
            # A long text leaves room for at least a preview of each file after it.
            kept = min((len(uploads) - position - 1) * previews.CHARACTERS // 2, free // 2)
            file = whole if file_tokens(whole, room) <= free - kept else _previewed(whole, free)
            if file_tokens(file, room) > free:
                raise UnreadableFile(f"With the files before it: {TOO_LONG}" if read else TOO_LONG)
        except UnreadableFile as error:
            refusals.append(f"{name} can't be used. {error}")
            continue
        free -= file_tokens(file, room)
        read.append(Upload(original, "" if whole.media_type == BYTES else whole.text, file))
    if refusals:
        raise ValidationError("\n".join(refusals))
    return read


def _content(upload: "UploadedFile[bytes]") -> bytes:
    limit = settings.TOOLCRIB_MAX_ATTACHMENT_BYTES
    if (upload.size or 0) > limit:
        raise UnreadableFile(f"It is larger than the limit of {limit / 1e6:g} MB.")
    if not upload.size:
        raise UnreadableFile("It is empty.")
    return bytes(upload.read())


def _read(name: str, data: bytes) -> PromptFile:
    found = read_file(name, data)
    file = PromptFile(name, found.media_type, found.text, found.data, found.pages, found.left_out)
    return file._replace(note=found.note)


def _unread(name: str, size: int, error: UnreadableFile) -> PromptFile:
    text = f"[Not read. {error.cause} Its {size:,} bytes are stored, and tools can take them.]"
    note = f"The model can't read it, and can only give it to a tool. {error}"
    return PromptFile(name, BYTES, text, note=note)


def _for_model(file: PromptFile, model: ChatModel) -> PromptFile:
    """Adapt a file to a model that can't take its image or PDF data, by sending only its text.

    The same goes for data too large for the context. Raises UnreadableFile if the model takes no
    media and the file has no text.
    """
    if not file.data:
        return file
    is_taken, room = model.takes_media, model.prompt_tokens
    if file.text and (not is_taken or file_tokens(file, room) > room * SHARE_OF_ROOM):
        return file.without_media()
    if not is_taken:
        what = "is an image" if file.is_image else "has no text, only scans or pictures"
        raise UnreadableFile(f"It {what}, and this model reads only text. Choose another model.")
    return file


def _previewed(file: PromptFile, free_tokens: int) -> PromptFile:
    if not file.text:
        return file
    start = previews.of_text(
        file.text, characters=max(min(previews.CHARACTERS, free_tokens // 2), 100)
    )
    text = f"[Only a preview follows. The whole file is stored. {how_to_read()}]\n{start}"
    note = f"It is too long for the context, so only its start was sent. {file.note}".strip()
    return file.without_media()._replace(text=text, note=note)
