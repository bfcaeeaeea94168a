"""Converting an MCP tool's result to text and files. A flawed block spoils no other."""

import json
import re
from base64 import b64decode
from decimal import Decimal
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from tools.credentials import Auth
from tools.db import storable
from tools.results.parts import IN_MEMORY_BYTES, WITHHELD, ReturnedFile, Spool
from tools.sources import Output
from tools.text import as_list

SUMMARY_CHARACTERS = 2000  # A longer text beside structured content becomes a file.
_NOT_CONTENT = ("content", "structuredContent", "isError", "resultType", "_meta")


def as_output(result: Any, auth: Auth) -> Output:
    """Convert a parsed `tools/call` result, with secrets redacted.

    Structured content becomes the output's text, so that code gets it as data. Whatever the text
    blocks say besides is its summary.
    """
    result = result if isinstance(result, dict) else {"content": result}
    structured, is_error = result.get("structuredContent"), result.get("isError") in (True, "true")
    blocks = [_read(block, auth) for block in _blocks_in(result)]
    texts = [text for text, _ in blocks if text]
    files = [file for _, file in blocks if file]
    text, is_json, besides = _main_text(structured, texts)
    if is_error:  # Its reason comes first.
        text, is_json, besides = "\n".join([*besides, text]), is_json and not besides, []
    text, summary = (storable(auth.redact(each)) for each in (text, "\n".join(besides)))
    if len(summary) > SUMMARY_CHARACTERS:
        files.insert(0, ReturnedFile("text.txt", "text/plain", Spool(summary.encode())))
        summary = ""
    if len(text) > IN_MEMORY_BYTES:
        return Output(Spool(text.encode()), is_error, is_json, files, summary=summary)
    data = "" if structured is None else auth.redact(_as_json(structured))
    return Output(text, is_error, is_json, files, summary=summary, structured=data)


def _blocks_in(result: dict[str, Any]) -> list[Any]:
    """Return a result's content blocks. A result without content has its other fields instead."""
    content = result.get("content")
    if content is None and result.get("structuredContent") is None:
        content = {key: value for key, value in result.items() if key not in _NOT_CONTENT} or None
    return as_list(content)


def _main_text(structured: Any, texts: list[str]) -> tuple[str, bool, list[str]]:
    """Choose the main text of an MCP result. Return (text, whether it is JSON, other texts)."""
    if structured is None and len(texts) < 2:
        return "".join(texts), False, []
    values = [_parsed(text) for text in texts]
    # The Python SDK sends a list as one block for each item, and wraps what is not an object.
    is_list = structured is None or structured == {"result": values}
    if is_list and all(isinstance(value, dict) for value in values):
        return f"[{','.join(texts)}]", True, []
    if structured is None:
        return "\n".join(texts), False, []
    if isinstance(structured, dict) and len(structured) == 1:
        [(key, value)] = structured.items()
        if [value] == texts:  # Such as a document, which an edit would have to quote exactly.
            return value, False, []
        if key == "result" and value in (values, texts, *values):
            return _as_json(value), True, [] if value in (values, texts) else _without(value, texts)
    return _as_json(structured), True, _without(structured, texts)


def _without(value: Any, texts: list[str]) -> list[str]:
    """Return the texts that are not just this value written as JSON."""
    return [text for text in texts if _parsed(text) != value]


def _read(block: Any, auth: Auth) -> tuple[str, ReturnedFile | None]:
    """Convert one MCP content block to (text, file or None). An unknown kind becomes JSON text."""
    match block:
        case None:
            return "", None
        case str(text) | {"text": str(text)}:
            return text, None
        case {"type": "text", "text": value}:
            return "" if value is None else _as_json(value), None
        case {"type": "resource_link", "uri": str(uri)}:
            about = f": {block['description']}" if block.get("description") else ""
            return f"[Link to {block.get('name') or 'a resource'} at {uri}{about}]", None
        case {"resource": {"text": str(text)} as resource}:
            file = _file(resource, auth.redact(text).encode(errors="replace"), auth)
            heading = f"[Contents of {resource.get('uri') or 'a resource'}]"
            return f"{heading}\n{text}", file._replace(is_in_text=True)
        case {"resource": {"blob": str(base64)} as resource}:
            return _decoded(resource, base64, auth)
        case {"type": "image" | "audio", "data": str(base64)}:
            return _decoded(block, base64, auth)
    return _as_json(block), None


def _decoded(holder: dict[str, Any], base64: str, auth: Auth) -> tuple[str, ReturnedFile | None]:
    digits = re.sub(r"\Adata:[^,]*,|[\s=]+", "", base64)
    try:
        data = b64decode(digits + "=" * (-len(digits) % 4), altchars="-_", validate=True)
    except ValueError:
        return "[A file that is not valid base64, and was not kept.]", None
    return (WITHHELD, None) if auth.is_in(data) else ("", _file(holder, data, auth))


def _file(holder: dict[str, Any], data: bytes, auth: Auth) -> ReturnedFile:
    """Make a file of the data, with the name and media type that its block or resource gives."""
    name = unquote(str(holder.get("uri") or holder.get("type") or "").partition("?")[0])
    return ReturnedFile.named(auth.redact(name), str(holder.get("mimeType") or ""), Spool(data))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        return text


def _as_json(value: Any) -> str:
    """Write compact JSON, with every digit of its Decimals."""
    mark = uuid4().hex  # `json` can write a Decimal only as a string, whose quotes are then cut.
    text = json.dumps(
        value, ensure_ascii=False, separators=(",", ":"), default=lambda n: f"{mark}{n}{mark}"
    )
    return text.replace(f'"{mark}', "").replace(f'{mark}"', "")
