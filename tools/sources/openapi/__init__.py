"""OpenAPI 3 and Swagger 2 documents. Each operation becomes an HTTP tool."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from tools.errors import SourceError
from tools.models import Source
from tools.sources import ListedTool, Listing, Traits
from tools.sources.http import run
from tools.sources.http.documents import Document, download_document
from tools.sources.http.forms import DocumentSettingsForm
from tools.sources.http.request import PLACEHOLDER
from tools.sources.openapi.expansion import check_expansion
from tools.sources.openapi.operations import Operation, describe
from tools.sources.openapi.schemas import Translator, Unsupported

__all__ = ["is_openapi", "list_tools", "read", "run"]

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
# What reading raises where a document has, say, a list in place of an object.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
TRAITS = Traits("OpenAPI", (DocumentSettingsForm,), from_document=True)


async def list_tools(source: Source) -> Listing:
    document = await download_document(source.document_url, source=source)
    if not is_openapi(document.data):
        raise SourceError(f"{document.origin} is no longer an OpenAPI document.")
    listing, _ = await asyncio.to_thread(read, document)
    return listing


def is_openapi(data: Any) -> bool:
    return isinstance(data, dict) and ("openapi" in data or "swagger" in data)


def read(document: Document) -> tuple[Listing, str]:
    """The document's tools, and its server's address as written, which may be relative."""
    data = document.data
    version = str(data.get("openapi") or data.get("swagger"))
    if not re.match(r"[23](\.|\Z)", version):
        raise SourceError(f"Its version is {version[:20]}. OpenAPI 3 and Swagger 2 can be read.")
    if not isinstance(data.get("paths"), dict):
        raise SourceError('It has no "paths" object.')
    translator, skipped = Translator(data), dict[str, str]()
    operations = list(_operations(translator, skipped))
    inputs = ([o.parameters, o.fields.get("requestBody")] for o in operations)
    check_expansion(inputs, translator.lookup)
    try:
        server = _main_server(document, operations)
    except _MALFORMED:
        raise SourceError('Its "servers" are malformed.') from None
    tools: dict[str, ListedTool] = {}
    headers: Counter[str] = Counter()
    for operation in operations:
        try:
            if (own := _addresses(operation.fields.get("servers"))) and server not in own:
                raise Unsupported(f"It is on another server, {own[0]}.")
            tool, needed = describe(operation, translator, taken=tools)
        except Unsupported as error:
            skipped[operation.label] = str(error)
        except _MALFORMED as error:
            skipped[operation.label] = f"Its definition is malformed: {error!r:.200}"
        else:
            tools[tool.name] = tool
            headers.update(needed)
    notes = tuple(
        f"The header {name} is required by {count:,} of the tools, and no argument may set one. "
        "Give it as the source's credential or among its fixed headers."
        for name, count in headers.items()
    )
    return Listing(list(tools.values()), skipped, notes), server


def _operations(translator: Translator, skipped: dict[str, str]) -> Iterator[Operation]:
    for path, item in translator.document["paths"].items():
        if path.startswith("x-"):
            continue
        try:
            item = translator.resolve(item or {})
            shared = {"servers": item.get("servers"), "summary": item.get("summary")}
            for method in filter(METHODS.__contains__, item):
                fields = shared | item[method]
                parameters = [*(item.get("parameters") or []), *(fields.get("parameters") or [])]
                yield Operation(method.upper(), path, fields, parameters)
        except Unsupported as error:
            skipped[path] = str(error)
        except _MALFORMED as error:
            skipped[path] = f"Its definition is malformed: {error!r:.200}"


def _main_server(document: Document, operations: list[Operation]) -> str:
    data = document.data
    if "swagger" in data:
        schemes = data.get("schemes") or [urlsplit(document.url).scheme or "https"]
        scheme = "https" if "https" in schemes else schemes[0]
        host = f"{scheme}://{data['host']}" if data.get("host") else ""
        return host + data.get("basePath", "") or "/"
    usual = _addresses(data.get("servers")) or ["/"]
    firsts = ((_addresses(o.fields.get("servers")) or usual)[0] for o in operations)
    return next((address for address, _ in Counter(firsts).most_common(1)), usual[0])


def _addresses(servers: Any) -> list[str]:
    return [_address(server["url"], server.get("variables") or {}) for server in servers or []]


def _address(url: str, variables: dict[str, Any]) -> str:
    filled = PLACEHOLDER.sub(lambda m: str(variables.get(m[1], {}).get("default", m[0])), url)
    return filled.rstrip("/") or "/"
