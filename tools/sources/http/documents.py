"""Reading a JSON or YAML document from a file or an address, within limits."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.exceptions import ValidationError

from tools.credentials import origin as origin_of
from tools.errors import SourceError
from tools.models import Source
from tools.models.source import validate_url
from tools.sources.http import client
from tools.sources.http.answers import shown
from tools.sources.http.references import UnreadableReference, read_referenced
from tools.sources.http.yaml_text import parse_yaml

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])", re.DOTALL)


class Document(NamedTuple):
    """A parsed JSON or YAML document, with where it came from and the files that it refers to."""

    data: Any
    origin: str  # How messages name it.
    url: str = ""
    files: Mapping[str, Any] = {}  # What it refers to, as `read_referenced` gives it.


def is_openapi(data: Any) -> bool:
    return isinstance(data, dict) and ("openapi" in data or "swagger" in data)


def open_document(path: Path) -> Document:
    """Read a local document and the files that it refers to, if they are in or below its folder."""
    document, whole = read_document(_read_file(path), origin=str(path)), path.resolve()

    async def read(uri: str) -> bytes:
        parts = urlsplit(uri)
        file = Path(os.path.realpath(unquote(parts.path)))  # noqa: ASYNC240
        if parts.scheme != "file" or not file.is_relative_to(whole.parent):
            raise UnreadableReference("Only files in the document's folder, or below it, are read.")
        return _read_file(file)

    return async_to_sync(_with_files)(document, uri=whole.as_uri(), read=read)


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(settings.TOOLCRIB_MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise UnreadableReference(f"{path} can't be read: {error.strerror}.") from None


def fetch_document(url: str, *, source: Source | None = None) -> Document:
    """Download and parse a document. A URL ending in /mcp is taken as an MCP server instead."""
    if shown(url).rstrip("/").endswith("/mcp"):
        return Document({"mcpServers": {"server": {"url": url}}}, shown(url), url)
    return async_to_sync(download_document)(url, source=source)


async def download_document(url: str, *, source: Source | None = None) -> Document:
    try:
        validate_url(url)
    except ValidationError as error:
        raise SourceError(f"The document's address can't be used. {error.message}") from None
    content = await client.download(url, source=source)
    document = await asyncio.to_thread(read_document, content, origin=shown(url))

    async def read(uri: str) -> bytes:
        if origin_of(uri) != origin_of(url):
            raise UnreadableReference("Only files on the document's own host are read.")
        return await client.download(uri, source=source)

    return await _with_files(document._replace(url=url), uri=shown(url), read=read)


async def _with_files(
    document: Document, *, uri: str, read: Callable[[str], Awaitable[bytes]]
) -> Document:
    """Return an OpenAPI document with the files that its `$ref`s point to loaded into it."""
    if not is_openapi(document.data):
        return document
    total, limit = 0, settings.TOOLCRIB_MAX_DOCUMENT_BYTES

    async def parsed(uri: str) -> Any:
        nonlocal total
        content = await read(uri)
        if (total := total + len(content)) > limit:
            raise SourceError(
                f"The files that {document.origin} refers to are over {limit:,} bytes "
                "(TOOLCRIB_MAX_DOCUMENT_BYTES)."
            )
        try:
            return read_document(content, origin="That file").data
        except SourceError as error:
            raise UnreadableReference(error) from None

    return document._replace(files=await read_referenced(document.data, uri=uri, read=parsed))


def read_document(content: bytes, *, origin: str) -> Document:
    limit = settings.TOOLCRIB_MAX_DOCUMENT_BYTES
    if len(content) > limit:
        raise SourceError(f"{origin} is over {limit:,} bytes (TOOLCRIB_MAX_DOCUMENT_BYTES).")
    try:
        return Document(_parse(content), origin)
    except UnicodeDecodeError as error:
        raise SourceError(f"{origin} is not UTF-8 text, at byte {error.start:,}.") from None
    except RecursionError:
        raise SourceError(f"{origin} is nested too deeply.") from None
    except ValueError as error:
        raise SourceError(f"{origin} can't be read: {error}.") from None


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, strict=False)
    except json.JSONDecodeError as error:
        text = error.doc
    start = text.lstrip()
    if start.startswith(("{", "[", "//", "/*")):
        return _parse_commented_json(text)
    if start[:1] in ("<", ""):
        raise ValueError("it is HTML or XML" if start else "it is empty")
    return parse_yaml(text)


def _parse_commented_json(text: str) -> Any:
    """Parse JSON that may have comments and trailing commas, keeping errors' positions."""

    def blank(match: re.Match[str]) -> str:
        return re.sub(r".", " ", match[0]) if match[1] else match[0]

    try:
        return json.loads(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)), strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON: {error}") from None
