"""Storing a message's attachments, and reading them back for a prompt."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID, uuid4

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import Case, F, When

from assistant.attachments.uploads import Upload
from assistant.models import Attachment, Message
from assistant.providers.prompt import PromptFile
from tools.calls.gate import ATTACHMENTS, note_read
from tools.models import StoredItem, User
from tools.results import storage
from tools.results.parts import Part, Spool, media_type_of


@contextmanager
def saved(uploads: Sequence[Upload], *, user: User) -> Iterator[list[StoredItem]]:
    """Write uploads to storage and yield their items. They are deleted if the block raises."""
    try:
        items = storage.save([_part(upload) for upload in uploads], user_id=user.pk)
    except storage.NoRoom as error:
        raise ValidationError(str(error)) from None
    try:
        yield items
    except Exception:
        storage.discard(items)
        raise


def attach(
    uploads: Sequence[Upload], items: Sequence[StoredItem], *, message: Message, after: int = 0
) -> None:
    """Attach saved uploads to a message and give each a handle, in the message's transaction.

    `after` is the number of files that the message has already.
    """
    if not uploads:
        return
    if after + len(uploads) > (limit := settings.TOOLCRIB_MAX_ATTACHMENTS):
        raise ValidationError(f"A message may have {limit} files at most.")
    workspace = message.conversation.workspace
    storage.assign(items, workspace=workspace, sources=[ATTACHMENTS])
    note_read(workspace.pk, [ATTACHMENTS])
    workspace.refresh_from_db(fields=["sources_read"])
    Attachment.objects.bulk_create(
        Attachment(
            id=item.id,
            message=message,
            position=after + position,
            stored=item,
            name=file.name,
            preview="" if file.text == text else file.text,
            left_out=file.left_out,
            note=file.note,
            pages=file.pages,
        )
        for position, ((_, text, file), item) in enumerate(zip(uploads, items, strict=True))
    )


def copy_attachments(source: int, *, message: Message, without: Collection[UUID]) -> int:
    """Copy the attachments of the message numbered `source` to `message`. Return how many."""
    every = Attachment.objects.filter(message=source)
    if not set(without) <= {row.stored_id for row in every}:
        raise ValidationError("A file to remove is not one of this message's.")
    rows = [row for row in every if row.stored_id not in without]
    for position, row in enumerate(rows):
        row.id, row.message, row.position = uuid4(), message, position
    return len(Attachment.objects.bulk_create(rows))


def files_of(conversation_id: UUID) -> dict[int, list[PromptFile]]:
    """A conversation's attachments in the prompt's form, by the number of their message.

    The bytes of images and scans are not loaded.
    """
    rows = (
        Attachment.objects.filter(message__conversation_id=conversation_id)
        .select_related("stored")
        .defer("preview", "stored__text")
        .annotate(text=Case(When(preview="", then=F("stored__text")), default=F("preview")))
    )
    files = defaultdict(list)
    for row in rows:
        item = row.stored
        files[row.message_id].append(
            PromptFile(
                row.name,
                item.sent_type or item.media_type,
                row.text,
                pages=row.pages,
                left_out=row.left_out,
                note=row.note,
                handle=item.handle,
                path=item.sent.name or "",
                stored_size=item.sent_size,
            )
        )
    return dict(files)


def _part(upload: Upload) -> Part:
    original, text, file = upload
    content = Spool(original)
    sent = content if file.data == original else Spool(file.data) if file.data else None
    # What is sent to a model may be a converted copy, so a tool is told the type of the original.
    media_type = media_type_of(file.name, default=file.media_type)
    media_type = file.media_type if sent is content else media_type
    sent_type = file.media_type if sent else ""
    kind = StoredItem.Kind.FILE
    return Part(kind, file.name, media_type, content, text=text, sent=sent, sent_type=sent_type)
