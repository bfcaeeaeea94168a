"""Converting stored items and tool results into the values that sandboxed code receives."""

from pathlib import PurePath

from tools import db
from tools.calls.execution import Result
from tools.code.sandbox import CodeError, Value
from tools.extraction import UnreadableFile
from tools.extraction.reading import OLD_OFFICE_START, read_rows
from tools.models import StoredItem
from tools.results import storage
from tools.results.parts import in_thread
from tools.text import compact

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


async def value_of_item(item: StoredItem) -> Value:
    """Load a stored item for sandboxed code: as JSON, a spreadsheet's rows, or text."""
    try:
        if item.kind == StoredItem.Kind.RESULT:
            data = await in_thread(lambda: storage.read_bytes(item), user_id=item.user_id)
            return Value("json" if item.media_type == storage.JSON else "text", data)
        if _is_spreadsheet(item) and (
            rows := await in_thread(lambda: _rows(item), user_id=item.user_id)
        ):
            return Value("rows", rows)
        return Value("text", await db.run(lambda: storage.read_text(item).encode()))
    except (storage.NotText, UnreadableFile) as error:
        raise CodeError(f'{error} To give it to a tool, write "{item.handle}" in quotes.') from None


async def value_of_result(result: Result, *, user_id: int) -> Value:
    """Convert a tool's whole result for sandboxed code. A file becomes rows, text or a handle."""
    if result.parts and result.parts[0].kind == StoredItem.Kind.RESULT:
        whole = result.parts[0]
        data = await in_thread(whole.content.read, user_id=user_id)
        return Value("json" if whole.media_type == storage.JSON else "text", data)
    if result.text or not result.parts:
        is_json = result.is_json or result.text.lstrip().startswith(("[", "{"))
        return Value("json" if is_json else "text", result.text.encode())
    if not result.items:
        raise CodeError(f"The call ran, but its file could not be stored. {result.note}".strip())
    first, *others = result.items
    if others:
        return Value("json", compact([item.text or item.handle for item in result.items]).encode())
    return await value_of_item(first) if first.text else Value("text", first.handle.encode())


def _is_spreadsheet(item: StoredItem) -> bool:
    return PurePath(item.name).suffix.lower() in SPREADSHEETS or "spreadsheet" in item.media_type


def _rows(item: StoredItem) -> bytes:
    """Read a stored spreadsheet as pickled rows. Returns b"" if it is really CSV or HTML."""
    data = storage.read_bytes(item)
    return read_rows(data) if data.startswith((b"PK", OLD_OFFICE_START)) else b""
