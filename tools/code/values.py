"""Stored items and calls' results, as code receives them."""

import re
from typing import NamedTuple

from tools.calls.execution import Result
from tools.code.errors import CodeError
from tools.models import StoredItem
from tools.results import storage
from tools.text import compact

# A handle in quotes is being passed to a tool, and is not a variable.
_VARIABLE = re.compile(rf"{storage.HANDLE.pattern}(?!['\"])")


class Text(NamedTuple):
    """A value for the sandbox, which parses it if it `may_be_json` and turns out to be."""

    text: str
    may_be_json: bool = False


def variables_in(code: str) -> set[str]:
    """The handles that the code may use as variables."""
    return {match[0] for match in _VARIABLE.finditer(code)}


def text_of_item(item: StoredItem) -> Text:
    """A stored result, or a file's text. It may query, and may raise `storage.NotText`."""
    is_json = item.kind == StoredItem.Kind.RESULT and item.media_type == storage.JSON
    return Text(storage.read_bytes(item).decode() if is_json else storage.read_value(item), is_json)


def text_of_result(result: Result) -> Text:
    """A call's whole answer. One that is only files gives each file's text, or else its handle."""
    if result.parts and result.parts[0].kind == StoredItem.Kind.RESULT:
        whole = result.parts[0]
        return Text(whole.content.read().decode(), whole.media_type == storage.JSON)
    if result.text or not result.parts:
        return Text(result.text, result.is_json or result.text.lstrip().startswith(("[", "{")))
    if not result.items:
        raise CodeError(f"The call ran, but its file could not be stored. {result.note}".strip())
    files = [item.text or item.handle for item in result.items]
    return Text(files[0]) if len(files) == 1 else Text(compact(files), may_be_json=True)
