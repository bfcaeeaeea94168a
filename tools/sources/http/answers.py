"""Converting an HTTP response to a tool's result."""

import codecs
import re
from contextlib import suppress

import aiohttp
from django.conf import settings

from tools.credentials import Auth
from tools.db import storable
from tools.models import Tool
from tools.results.parts import BYTES, IN_MEMORY_BYTES, WITHHELD, ReturnedFile, Spool
from tools.sources import Output
from tools.sources.http.request import is_json
from tools.text import Decoded, decode

# A gateway's way to say that the service behind it did not answer. The 52x are Cloudflare's.
NO_ANSWER = {502, 504, 520, 524}
_BINARY = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")
_PAGING = re.compile(
    r"(x-)?(\w+-)?(total|page|per-page|next|cursor|has-?more|pagination|continuation)\w*(-[\w-]+)?"
    r"|content-range|retry-after"
)
_PRIVATE = re.compile(r"cookie|authorization|authenticate")
HEADER_CHARACTERS = 2000


def shown(url: str) -> str:
    """Return the URL without its query string, which may hold keys."""
    return url.partition("?")[0]


def as_output(response: aiohttp.ClientResponse, body: Spool, *, tool: Tool, auth: Auth) -> Output:
    """Convert an HTTP response to a tool's `Output`, with secrets redacted.

    It loads the whole body into memory, so run it in a thread if the body is long.
    """
    status = response.status
    is_error = not (200 <= status < 300 or status == 304)  # 304 answers a conditional read.
    if body.size > settings.TOOLCRIB_MAX_RESPONSE_BYTES:
        return Output(body, is_error)  # It is refused for its size, unread.
    text, note, files = _read(response, body, auth)
    if is_error or not (files or text.strip()):
        text = f"{auth.redact(_status_line(response, wrote=not tool.read_only))}\n{text}".strip()
    if headers := _headers(response, tool, auth):
        lines = [f"{name}: {value}" for name, value in headers.items()]
        note = "\n".join([note, "[Response headers]", *lines]).strip()
    spooled = Spool(storable(text).encode()) if len(text) > IN_MEMORY_BYTES else text
    is_data = is_json(response.content_type) and not files
    return Output(spooled, is_error, is_data, files, note, headers)


def _status_line(response: aiohttp.ClientResponse, *, wrote: bool) -> str:
    """Describe the response's status, with a warning if a write may still have taken effect."""
    status = response.status
    heading = f"HTTP {status} {response.reason or ''}".rstrip() + "."
    is_redirect = 300 <= status < 400 and status != 304
    if is_redirect:
        heading += (
            f" The redirect to {shown(response.headers.get('Location', '?'))} is not followed."
        )
    if wrote and status not in NO_ANSWER and (status >= 500 or is_redirect):
        heading += " The call may still have taken effect: check before making it again."
    return heading


def _read(
    response: aiohttp.ClientResponse, body: Spool, auth: Auth
) -> tuple[str, str, list[ReturnedFile]]:
    """Return a response body's text, a note on it, and a file if it is binary or has a filename."""
    data, disposition = body.read(), response.content_disposition
    text, encoding = _decoded(response, data)
    name = (disposition.filename if disposition else None) or ""
    # Spring names every JSON answer f.txt, to be shown inline.
    is_named = bool(name) and not (name == "f.txt" and is_json(response.content_type))
    # Bytes can look like text by chance, and only the file has them exactly.
    is_file = is_named or response.headers.get("Content-Type", "").startswith(BYTES)
    note = ""
    if encoding and encoding != response.charset and not _is_utf8(encoding):
        note = f"[The answer names no encoding, and was read as {encoding}.]"
    if not data or (encoding and not is_file):
        return auth.redact(text), note, []
    if auth.is_in(data):
        return auth.redact(text), f"{note}\n{WITHHELD}", []
    file = ReturnedFile.named(auth.redact(name or response.url.name), response.content_type, body)
    return auth.redact(text), note, [file._replace(is_in_text=bool(encoding))]


def _decoded(response: aiohttp.ClientResponse, data: bytes) -> Decoded:
    """Decode a response body as text. For a binary one, return no text and no encoding."""
    kind = response.content_type
    if kind.startswith(_BINARY) or data.startswith(b"%PDF-"):
        return Decoded("", None)
    is_text = kind.startswith("text/") or is_json(kind) or kind.endswith(("/xml", "+xml"))
    with suppress(LookupError):  # The service named a charset that doesn't exist.
        # Some frameworks add a charset to every type, a workbook's too.
        if response.charset and is_text:
            text = data.decode(response.charset, "replace").removeprefix("\ufeff")
            return Decoded(text, response.charset)
    text, encoding = decode(data)
    if is_text or (encoding and "\0" not in text):
        return Decoded(text, encoding or "utf-8")
    return Decoded("", None)


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("ascii", "utf-8"))


def _headers(response: aiohttp.ClientResponse, tool: Tool, auth: Auth) -> dict[str, str]:
    """Pick the response headers to show the model: declared ones, paging, ETag and Location."""
    declared, shown = tool.binding.get("response_headers", ()), {}
    for name in response.headers:
        key, value = name.lower(), ", ".join(response.headers.getall(name))
        is_wanted = key in declared or _is_useful(key, value, response.status)
        if is_wanted and not _PRIVATE.search(key):
            is_short = len(value) <= HEADER_CHARACTERS
            shown[name] = storable(auth.redact(value)) if is_short else "(too long to show)"
    return shown


def _is_useful(name: str, value: str, status: int) -> bool:
    if name == "link":
        return bool(re.search(r"rel=\W?(next|prev|last)", value))
    if name == "etag":  # A later write can send it as If-Match, which takes no weak one.
        return not value.startswith("W/")
    return status in (201, 202) if name == "location" else bool(_PAGING.fullmatch(name))
