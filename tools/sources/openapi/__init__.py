"""OpenAPI 3 and Swagger 2 documents. Each operation becomes an HTTP tool."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tools import db
from tools.credentials.addresses import supplied_parameters
from tools.errors import SourceError
from tools.models import Source
from tools.models.tool import PLACEHOLDER
from tools.schemas.names import free_name
from tools.sources import ListedTool, Listing, Traits, tag_slug
from tools.sources.http import run
from tools.sources.http.documents import Document, download_document, is_openapi
from tools.sources.http.request import open_headers, why_unsendable
from tools.sources.openapi.forms import FILTERS, OpenAPISettingsForm
from tools.sources.openapi.operations import Operation, ParameterPolicy, describe
from tools.sources.openapi.schemas import Translator, Unsupported, check_expansion
from tools.sources.openapi.security import (
    advice_on,
    key_parameters,
    schemes_of,
    suggested_credential,
)

__all__ = ["is_openapi", "list_tools", "read", "run"]

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
# What reading raises where a document has, say, a list in place of an object.
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
TRAITS = Traits(
    "OpenAPI", (OpenAPISettingsForm,), from_document=True, why_unsendable=why_unsendable
)


class Description(NamedTuple):
    """What was read from an OpenAPI document: its tools, server and suggested credential."""

    listing: Listing
    server: str  # Its address as written, which may be relative.
    credential: dict[str, str]  # Values for the credential form.


async def list_tools(source: Source) -> Listing:
    document = await download_document(source.document_url, source=source)
    if not is_openapi(document.data):
        raise SourceError(f"{document.origin} is no longer an OpenAPI document.")
    supplied = await db.run(supplied_parameters, source)
    return (await asyncio.to_thread(read, document, source, supplied)).listing


def read(document: Document, source: Source, supplied: set[tuple[str, str]]) -> Description:
    """Turn a document's operations into tools.

    `supplied` is the place and name of each parameter that the source gives every call.
    """
    data = document.data
    version = str(data.get("openapi") or data.get("swagger"))
    if not re.match(r"[23](\.|\Z)", version):
        raise SourceError(f"Its version is {version[:20]}. OpenAPI 3 and Swagger 2 can be read.")
    if not isinstance(data.get("paths"), dict):
        raise SourceError('It has no "paths" object.')
    translator, skipped = Translator(data, document.files), dict[str, str]()
    operations = list(_operations(translator, skipped))
    wanted = _filtered(operations, source)
    inputs = ([o.parameters, o.fields.get("requestBody")] for o in wanted)
    check_expansion(inputs, translator.lookup)
    try:
        server = _main_server(document, operations)
    except _MALFORMED:
        raise SourceError('Its "servers" are malformed.') from None
    notes = []
    if chosen := _describe_filter(source.config):
        notes.append(
            f"The filter ({chosen}) takes {len(wanted):,} of {len(operations):,} operations."
        )
    try:
        schemes = schemes_of(translator)
        supplied = supplied | key_parameters(schemes)
        credential = suggested_credential(
            schemes, wanted, default=data.get("security"), url=source.url or server
        )
        notes += advice_on(credential, schemes)
    except (Unsupported, *_MALFORMED):
        credential = {}
        notes.append("Its security schemes can't be read, so no credential is suggested.")
    policy = ParameterPolicy(supplied, open_headers(source))
    listing = _listing(wanted, translator, policy, server=server)
    listing = Listing(listing.tools, skipped | listing.skipped, (*notes, *listing.notes))
    return Description(listing, server, credential)


def _filtered(operations: list[Operation], source: Source) -> list[Operation]:
    wanted = [operation for operation in operations if _matches_filter(operation, source.config)]
    if operations and not wanted:
        tags = ", ".join(sorted({tag for operation in operations for tag in operation.tags}))
        raise SourceError(
            f"No operation matches the filter ({_describe_filter(source.config)}). "
            f"Its paths look like {operations[0].path}, and its tags are: {tags[:1000] or 'none'}."
        )
    return wanted


def within_filter(tools: list[ListedTool], config: dict[str, Any]) -> list[ListedTool]:
    """Return the imported tools that match a source's tag, path and method filters."""
    config = config | {"tags": [tag_slug(tag) for tag in config.get("tags") or []]}

    def matches(tool: ListedTool) -> bool:
        method, path = tool.binding["method"], tool.binding["path"].partition("?")[0]
        return _matches_filter(Operation(tool.name, method, path, {"tags": [tool.tag]}, []), config)

    return [tool for tool in tools if "path" not in tool.binding or matches(tool)]


def _matches_filter(operation: Operation, config: dict[str, Any]) -> bool:
    """Return whether an operation passes the source's tag, path and method filters."""
    tags, paths, methods = (config.get(name) or [] for name in FILTERS)
    own_tags = {tag.casefold() for tag in operation.tags}
    return (
        (not tags or any(tag.casefold() in own_tags for tag in tags))
        and (not paths or any(_is_under(operation.path, pattern) for pattern in paths))
        and (not methods or operation.method in map(str.upper, methods))
    )


def _describe_filter(config: dict[str, Any]) -> str:
    return "; ".join(f"{name} {', '.join(config[name])}" for name in FILTERS if config.get(name))


def _is_under(path: str, pattern: str) -> bool:
    """Return whether a URL path matches a glob pattern, or lies below a path that does."""
    return fnmatchcase(f"{path}/", f"{pattern.rstrip('/')}/*")


def _listing(
    operations: list[Operation], translator: Translator, policy: ParameterPolicy, *, server: str
) -> Listing:
    listing, headers = Listing([], {}), Counter[str]()
    for operation in operations:
        try:
            if (own := _addresses(operation.fields.get("servers"))) and server not in own:
                raise Unsupported(f"It is on another server, {own[0]}.")
            tool, missing = describe(operation, translator, policy)
        except (Unsupported, *_MALFORMED) as error:
            listing.skipped[operation.label] = _reason(error)
        else:
            listing.tools.append(tool)
            headers.update(missing)
    notes = tuple(
        f"The header {name} is required by {count:,} of the tools. Give it in the source's "
        "credential or fixed headers, or open it to arguments."
        for name, count in headers.items()
    )
    return listing._replace(notes=notes)


def _operations(translator: Translator, skipped: dict[str, str]) -> Iterator[Operation]:
    """Yield every operation with a unique name. Filters apply later, so they change no name."""
    names: set[str] = set()
    for path, method, item, own in _entries(translator, skipped):
        try:
            shared = {"servers": item.get("servers"), "summary": item.get("summary")}
            fields = shared | translator.resolve(own)
            parameters = [*(item.get("parameters") or []), *(fields.get("parameters") or [])]
        except (Unsupported, *_MALFORMED) as error:
            skipped[f"{method} {path}"] = _reason(error)
            continue
        by_path = "_".join([method.lower(), *re.findall(r"[^\W_]+", path)])
        wish = str(fields.get("operationId") or by_path)
        names.add(name := free_name(wish, taken=names, salt=f"{method} {path}"))
        yield Operation(name, method, path, fields, parameters)


def _entries(
    translator: Translator, skipped: dict[str, str]
) -> Iterator[tuple[str, str, dict[str, Any], Any]]:
    """Yield the path, method, path item and raw definition of each operation in the document."""
    try:
        paths = translator.resolve(translator.document["paths"])
    except (Unsupported, *_MALFORMED) as error:
        raise SourceError(f'Its "paths" can\'t be read. {_reason(error)}') from None
    for path, item in paths.items():
        if path.startswith("x-"):
            continue
        try:
            item = translator.resolve(item or {})
            methods = {method: item[method] for method in item if method in METHODS}
            for method, own in (methods | (item.get("additionalOperations") or {})).items():
                yield path, method.upper(), item, own
        except (Unsupported, *_MALFORMED) as error:
            skipped[path] = _reason(error)


def _reason(error: Exception) -> str:
    is_ours = isinstance(error, Unsupported)
    return str(error) if is_ours else f"Its definition is malformed: {error!r:.200}"


def _main_server(document: Document, operations: list[Operation]) -> str:
    """Return the base URL that most of the document's operations use."""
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
