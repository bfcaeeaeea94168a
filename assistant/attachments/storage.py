"""Attachments in Postgres and in Django's storage, which all workers share."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.core.files.base import ContentFile
from prometheus_client import Counter

from assistant.attachments.uploads import Upload
from assistant.models import Attachment, Message
from assistant.providers.prompt import File

logger = logging.getLogger(__name__)

MISSING = Counter("toolcrib_attachments_missing", "Attachments that were not found in storage.")


def store_uploads(uploads: Sequence[Upload], *, message: Message) -> None:
    """Call it last in a transaction: a rollback doesn't remove files."""
    rows = []
    for position, (original, file) in enumerate(uploads):
        row = Attachment(
            message=message,
            position=position,
            name=file.name,
            media_type=file.media_type,
            size=len(original),
            text=file.text,
            left_out=file.left_out,
            pages=file.pages,
        )
        row.file.save(row.id.hex, ContentFile(original), save=False)
        if file.data == original:
            row.sent = row.file.name
        elif file.data:
            row.sent.save(f"{row.id.hex}-sent", ContentFile(file.data), save=False)
        rows.append(row)
    Attachment.objects.bulk_create(rows)


def files_of(conversation_id: UUID) -> dict[int, list[File]]:
    """A conversation's files as a model is sent them, by the number of their message."""
    files = defaultdict(list)
    for row in Attachment.objects.filter(message__conversation_id=conversation_id):
        file = File(row.name, row.media_type, row.text, _sent(row), row.pages, row.left_out)
        files[row.message_id].append(file)
    return dict(files)


def _sent(row: Attachment) -> bytes:
    if not row.sent:
        return b""
    try:
        with row.sent.open() as stored:
            return bytes(stored.read())
    except FileNotFoundError:  # The conversation goes on, and the model is told.
        logger.error("Attachment %s is missing from storage. Do all workers share it?", row.id)
        MISSING.inc()
        return b""
