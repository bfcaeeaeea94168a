"""Tools that are plain HTTP endpoints, imported from a `tools/list` file or added one by one."""

from typing import Any

from tools.errors import SourceError
from tools.models import Source
from tools.sources import Invocation, Listing, Output, Traits, listing_from_mcp
from tools.sources.http import client
from tools.sources.http.forms import DocumentSettingsForm
from tools.sources.http.request import build_request, why_unsendable

TRAITS = Traits("HTTP", (DocumentSettingsForm,), from_document=True, why_unsendable=why_unsendable)


async def list_tools(source: Source) -> Listing:
    from tools.sources.http.documents import download_document

    document = await download_document(source.document_url, source=source)
    if (entries := entries_in(document.data)) is None:
        raise SourceError(f"{document.origin} is no longer a list of tools.")
    return listing_from_mcp(entries)


def entries_in(data: Any) -> list[Any] | None:
    """Find the tool entries in a `tools/list` result, a JSON-RPC reply or a bare list."""
    for key in ("result", "tools"):
        if isinstance(data, dict) and key in data:
            data = data[key]
    return data if isinstance(data, list) else None


async def run(invocation: Invocation) -> Output:
    tool = invocation.tool
    request = build_request(tool, invocation.arguments, invocation.files)
    if not tool.read_only:
        request.headers["Idempotency-Key"] = invocation.idempotency_key
    return await client.send(request, tool=tool, user=invocation.user)
