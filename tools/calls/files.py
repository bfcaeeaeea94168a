"""The files that a call is given, and the record of those that it took and returned."""

from collections.abc import Collection, Iterable
from typing import Literal, TypedDict

from django.conf import settings

from tools.calls.arguments import FinishedCall, Rejected
from tools.decorator import File
from tools.errors import SourceError
from tools.models import Call, StoredItem, Tool
from tools.results import storage
from tools.text import as_list

Role = Literal["given", "returned", "reply"]  # The last holds all the results of the call's reply.


class ItemRecord(TypedDict):
    """A stored file or result as listed in `Call.stored`, so showing a call takes no query."""

    role: Role
    id: str
    kind: str
    handle: str
    name: str
    media_type: str
    size: int
    sent: str
    sent_type: str
    sent_size: int


def file_arguments(tool: Tool) -> list[str]:
    """The names of the tool's arguments that accept file handles, such as `file_1`."""
    return [*tool.binding.get("files", ()), *tool.binding.get("base64_files", ())]


def with_files(
    finished: FinishedCall | Rejected, call: Call, *, hidden: Collection[str] = ()
) -> FinishedCall | Rejected:
    """Resolve the file handles in a call's arguments, and record the files in `call.stored`.

    All must exist, and none may be among the `hidden` handles.
    """
    if isinstance(finished, Rejected):
        return finished
    binding, arguments = finished.tool.binding, finished.arguments
    values = [arguments.get(name) for name in binding.get("files", ())]
    encoded = (str(arguments.get(name)) for name in binding.get("base64_files", ()))
    values += [text for text in encoded if storage.HANDLE.fullmatch(text)]  # No base64 has a "_".
    listed = (each for value in values for each in as_list(value))
    handles = [str(each) for each in listed if each is not None]
    found = storage.find(call.workspace_id, set(handles).difference(hidden))
    if missing := [handle for handle in handles if handle not in found]:
        return Rejected(
            f"There is no file called {missing[0][:100]!r} here. Give a name that you were told, "
            "such as file_1, and not a path or the file's content."
        )
    # While a client's call waited, its file may have expired and the handle gone to another.
    shown = {entry["handle"]: entry["id"] for entry in call.stored}
    if gone := [h for h, item in found.items() if shown.get(h, str(item.id)) != str(item.id)]:
        return Rejected(f"The file that was called {gone[0]} has expired.")
    if sum(found[handle].size for handle in handles) > settings.TOOLCRIB_MAX_REQUEST_MB * 1e6:
        return Rejected(f"Its files are over {settings.TOOLCRIB_MAX_REQUEST_MB} MB together.")
    call.stored = records(found.values(), "given")
    return finished._replace(files=found)


def read_given(call: FinishedCall) -> dict[str, File]:
    """Read from storage the files that the call names, by their handles."""
    try:
        return {
            handle: File(item.name, storage.read_bytes(item), item.media_type)
            for handle, item in call.files.items()
        }
    except Exception as error:  # Each storage backend has its own.
        cause = type(error).__name__
        raise SourceError(f"Not run: a file could not be read from storage ({cause}).") from None


def records(items: Iterable[StoredItem], role: Role) -> list[ItemRecord]:
    """Convert stored files and results into entries for `Call.stored`, with the given role."""
    return [
        {
            "role": role,
            "id": str(item.id),
            "kind": item.kind,
            "handle": item.handle,
            "name": item.name,
            "media_type": item.media_type,
            "size": item.size,
            "sent": item.sent.name or "",
            "sent_type": item.sent_type,
            "sent_size": item.sent_size,
        }
        for item in items
    ]
