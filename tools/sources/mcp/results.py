"""Converting an MCP tool's result to text and files."""

import json
from base64 import b64decode
from typing import Any
from urllib.parse import unquote

from mcp import types

from tools.credentials import Auth
from tools.results.parts import WITHHELD, ReturnedFile, Spool
from tools.sources import Output
from tools.text import compact


def as_output(result: types.CallToolResult, auth: Auth) -> Output:
    blocks = [_read(block, auth) for block in result.content]
    texts = [text for text, _ in blocks if text]
    structured = result.structured_content
    if is_json := _is_list(structured, texts):
        texts = [f"[{','.join(texts)}]"]
    elif structured is not None:
        if not _repeats(structured, texts):
            texts.append(compact(structured))
        # Other JSON may be a document's own text, which an edit would have to quote exactly.
        is_json = len(texts) == 1 and _parsed(texts[0]) == structured
    files = [file for _, file in blocks if file]
    return Output(auth.redact("\n".join(texts)), result.is_error, is_json, files)


def _read(block: types.ContentBlock, auth: Auth) -> tuple[str, ReturnedFile | None]:
    match block:
        case types.TextContent():
            return block.text, None
        case types.ResourceLink():
            about = f": {block.description}" if block.description else ""
            return f"[Link to {block.name} at {block.uri}{about}]", None
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            content = Spool(auth.redact(resource.text).encode(errors="replace"))
            file = ReturnedFile.named(_name(resource.uri, auth), resource.mime_type, content)
            return f"[Contents of {resource.uri}]\n{resource.text}", file._replace(is_in_text=True)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _decoded(_name(blob.uri, auth), blob.mime_type, blob.blob, auth)
        case types.ImageContent() | types.AudioContent():
            return _decoded(block.type, block.mime_type, block.data, auth)
    return "[Content of an unknown kind, not shown.]", None


def _name(uri: object, auth: Auth) -> str:
    return auth.redact(unquote(str(uri).partition("?")[0]))


def _decoded(
    name: str, media_type: str | None, base64: str, auth: Auth
) -> tuple[str, ReturnedFile | None]:
    digits = "".join(base64.split()).rstrip("=")
    try:
        data = b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return "[A file that is not valid base64, and was not kept.]", None
    if auth.is_in(data):
        return WITHHELD, None
    return "", ReturnedFile.named(name, media_type, Spool(data))


def _is_list(structured: Any, parts: list[str]) -> bool:
    """Return whether the text blocks are the items of one list, a JSON object in each.

    The Python SDK sends a list that way. Joined line by line they would not be JSON.
    """
    if structured is None and len(parts) < 2:
        return False
    values = [_parsed(part) for part in parts]
    is_wrapped = structured is None or structured == {"result": values}
    return is_wrapped and all(isinstance(value, dict) for value in values)


def _repeats(structured: Any, parts: list[str]) -> bool:
    """Return whether the structured content only repeats the text blocks, wrapped or not."""
    values = [_parsed(part) for part in parts]
    said = [*parts, *values, parts, values] if parts else []
    wrapped = isinstance(structured, dict) and len(structured) == 1
    return structured in said or (wrapped and next(iter(structured.values())) in said)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
