"""An HTTP answer as a tool's result."""

import codecs
from contextlib import suppress

import aiohttp
from django.conf import settings

from tools.sources import Output
from tools.sources.http.request import is_json
from tools.text import decode

# A gateway's way to say that the service behind it did not answer. The 52x are Cloudflare's.
NO_ANSWER = {502, 504, 520, 524}
_BINARY = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")


def shown(url: str) -> str:
    """An address without its query, where people put keys."""
    return url.partition("?")[0]


def as_output(response: aiohttp.ClientResponse, body: bytes, *, wrote: bool) -> Output:
    status, text = response.status, _as_text(response, body)
    heading = f"HTTP {status} {response.reason or ''}".rstrip() + "."
    if 200 <= status < 300 or status == 304:  # 304 answers a conditional read.
        return Output(text if text.strip() else heading)
    if 300 <= status < 400:
        heading += (
            f" The redirect to {shown(response.headers.get('Location', '?'))} is not followed."
        )
    if wrote and status not in NO_ANSWER and (status >= 500 or 300 <= status < 400):
        heading += " The call may still have taken effect: check before making it again."
    return Output(f"{heading}\n{text}".strip(), is_error=True)


def _as_text(response: aiohttp.ClientResponse, body: bytes) -> str:
    limit, kind = settings.TOOLCRIB_MAX_RESPONSE_BYTES, response.content_type
    size = f"over {limit:,}" if len(body) > limit else f"{len(body):,}"
    binary = f"[The answer is binary ({kind}, {size} bytes) and is not shown.]"
    if body and kind.startswith(_BINARY):
        return binary
    cut = f"[The answer is {size} bytes. This is its start.]\n" if len(body) > limit else ""
    with suppress(LookupError):  # The service named a charset that doesn't exist.
        if response.charset:
            return cut + body.decode(response.charset, "replace")
    text, encoding = decode(body)
    if encoding is None:
        return cut + text if kind.startswith("text/") or is_json(kind) else binary
    if not codecs.lookup(encoding).name.startswith(("ascii", "utf-8")):
        cut += f"[The answer names no encoding, and was read as {encoding}.]\n"
    return cut + text
