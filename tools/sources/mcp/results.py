"""A tool's result as the text that a model reads."""

import json
from typing import Any

from mcp import types


def as_text(result: types.CallToolResult) -> str:
    parts = [_describe(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _repeats(structured, parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(parts)


def _describe(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            about = f": {block.description}" if block.description else ""
            return f"[Link to {block.name} at {block.uri}{about}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Contents of {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _left_out(f"File {blob.uri}", blob.mime_type, blob.blob)
        case types.ImageContent() | types.AudioContent():
            return _left_out(block.type.capitalize(), block.mime_type, block.data)
    return "[Content of an unknown kind, not shown.]"


def _left_out(what: str, media_type: str | None, base64: str) -> str:
    size = len(base64.rstrip("=")) * 3 // 4
    return (
        f"[{what} ({media_type or 'binary'}, {size:,} bytes), not shown: only text is passed on.]"
    )


def _repeats(structured: Any, parts: list[str]) -> bool:
    """Most servers send the same data twice, often wrapped as {"result": ...}."""
    values = [_parsed(part) for part in parts]
    said = [*parts, *values, parts, values] if parts else []
    wrapped = isinstance(structured, dict) and len(structured) == 1
    return structured in said or (wrapped and next(iter(structured.values())) in said)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
