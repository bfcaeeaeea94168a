"""Storing a workspace's results and files, and reading them back by handle.

Storing has two steps. `save` writes a row that expires soon, then the files. `assign` gives the row
its workspace and handle, in the caller's transaction. So every file has a row, and one that no
workspace took is deleted.
"""

import io
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.files import File
from django.db.models import Max, Q, QuerySet, Sum
from django.utils import timezone

from tools.db import storable
from tools.models import StoredItem, Workspace
from tools.results.parts import Part, Spool
from tools.text import decode

HANDLE = re.compile(r"\b(result|file)_([1-9][0-9]{0,8})\b")
JSON = "application/json"
UNASSIGNED_LIFETIME = timedelta(hours=1)
CLIENT_LIFETIME = timedelta(days=1)  # In a workspace that is not a conversation.


class NotText(Exception):
    """Raised when a stored file has no text to read."""


class NoRoom(Exception):
    """Raised when a user's storage quota is full. The message is shown to them."""


def save(parts: Sequence[Part], *, user_id: int) -> list[StoredItem]:
    """Write results or files to storage, all or none, and return their new rows.

    Call it outside a transaction, and then call `assign`.
    """
    if parts:
        _make_room(user_id, adding=sum(part.content.size for part in parts))
    items = StoredItem.objects.bulk_create(_new_item(part, user_id) for part in parts)
    try:
        for item, part in zip(items, parts, strict=True):
            _write(item, str(item.content.name), part.content)
            if part.sent and part.sent is not part.content:
                _write(item, str(item.sent.name), part.sent)
    except Exception:
        discard(items)
        raise
    return items


def assign(items: Sequence[StoredItem], *, workspace: Workspace, sources: Sequence[str]) -> None:
    """Attach saved items to a workspace and number them, as `file_2`. Needs a transaction."""
    row = Workspace.objects.filter(pk=workspace.pk)
    # A client's items may all have gone, and it must still never meet a handle twice.
    last = row.select_for_update(no_key=True).values_list("last_numbers", flat=True).get()
    last = dict(items_in(workspace.pk).values_list("kind").annotate(Max("number"))) | last
    expires = None if workspace.conversation_id else timezone.now() + CLIENT_LIFETIME
    for item in items:
        last[item.kind] = item.number = last.get(item.kind, 0) + 1
        item.workspace, item.expires, item.sources = workspace, expires, list(sources)
    StoredItem.objects.bulk_update(items, ["workspace", "number", "expires", "sources"])
    row.update(last_numbers=last)


def discard(items: Iterable[StoredItem]) -> None:
    """Delete any of the saved items that was never attached to a workspace."""
    _items().filter(pk__in=[item.pk for item in items], workspace=None).delete()


def delete_expired() -> None:
    _items().filter(expires__lt=timezone.now()).delete()


def find(workspace_id: UUID, handles: Iterable[str]) -> dict[str, StoredItem]:
    """Map handles such as `file_1` to the workspace's stored items, omitting unknown handles."""
    matches = filter(None, map(HANDLE.fullmatch, set(handles)))
    wanted = [Q(kind=match[1], number=match[2]) for match in matches]
    items = items_in(workspace_id).filter(Q(*wanted, _connector=Q.OR)) if wanted else ()
    return {item.handle: item for item in items}


def downloadable_by(user_id: int) -> QuerySet[StoredItem]:
    return _items().filter(user_id=user_id, workspace__isnull=False)


def read_bytes(item: StoredItem) -> bytes:
    with item.content.storage.open(str(item.content.name)) as stored:
        return bytes(stored.read())


def read_text(item: StoredItem) -> str:
    """Return a stored file's extracted or decoded text. It may query, and may raise `NotText`."""
    if item.text:
        return item.text
    text, encoding = ("", None) if item.sent else decode(read_bytes(item))
    if encoding is None:
        raise NotText(f"{item.handle} ({item.media_type}) has no text.")
    return io.StringIO(text, newline=None).read()


def _items() -> QuerySet[StoredItem]:
    return StoredItem.objects.defer("text")


def items_in(workspace_id: UUID) -> QuerySet[StoredItem]:
    return _items().filter(workspace=workspace_id)


def _make_room(user_id: int, *, adding: int) -> None:
    """Make room in the user's quota by deleting the oldest items that would expire anyway.

    Those belong to MCP clients and "Try it", where the user can't delete them. If they are not
    enough, none is deleted, and this raises `NoRoom`.
    """
    limit, own = settings.TOOLCRIB_MAX_STORED_MB, _items().filter(user_id=user_id)
    excess = own.aggregate(size=Sum("size", default=0))["size"] + adding - limit * 1e6
    if excess <= 0:
        return
    expiring = own.filter(expires__isnull=False, workspace__isnull=False).order_by("expires")
    oldest = []
    for id, size in expiring.values_list("id", "size"):
        oldest.append(id)
        if (excess := excess - size) <= 0:
            own.filter(pk__in=oldest).delete()
            return
    raise NoRoom(f"One user's files and results may take {limit:,} MB. Delete conversations first.")


def _new_item(part: Part, user_id: int) -> StoredItem:
    item = StoredItem(
        user_id=user_id,
        kind=part.kind,
        expires=timezone.now() + UNASSIGNED_LIFETIME,
        name=part.name,
        media_type=part.media_type,
        size=part.content.size,
        text=storable(part.text),
    )
    item.content = path = f"stored/{item.id.hex}"
    if part.sent:
        item.sent = path if part.sent is part.content else f"{path}-sent"
        item.sent_type, item.sent_size = part.sent_type, part.sent.size
    return item


def _write(item: StoredItem, path: str, content: Spool) -> None:
    item.content.storage.save(path, File(content.rewound()))
