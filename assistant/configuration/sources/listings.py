"""Getting a source's tools: from the source, from a document, or from an exported listing.

A listing is what a source last said of its tools, as one JSON object a line. An export carries one
for each source that a new site could not ask.
"""

import json
from pathlib import Path

import pydantic

from assistant.configuration.mistakes import Mistake
from tools.credentials.addresses import supplied_parameters
from tools.errors import SourceError
from tools.importing import sync
from tools.importing.screening import ask
from tools.models import Credential, Source
from tools.sources import ListedTool, Listing, http, kind_of, listing_from_mcp, openapi
from tools.sources.http.documents import open_document
from tools.text import compact

_LISTED_TOOL = pydantic.TypeAdapter(ListedTool)


def export_listings() -> dict[str, str]:
    sources = Source.objects.select_related("credential")
    listings = {
        s.name: stored_listing(s) for s in sources if not sync.can_sync(s) or _needs_a_user(s)
    }
    return {name: text for name, text in listings.items() if text}


def stored_listing(source: Source) -> str:
    """The source's stored list of tools, as one JSON object a line."""
    tools = sync.stored_listing(source).tools
    entries = ({k: v for k, v in t._asdict().items() if v or k != "annotations"} for t in tools)
    return "".join(f"{compact(entry, ascii_only=True)}\n" for entry in entries)


def parse_listing(text: str) -> Listing:
    tools = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                tools.append(_LISTED_TOOL.validate_python(json.loads(line)))
        except (ValueError, RecursionError):
            raise Mistake(f"Line {number} of its listing is not a tool as exported.") from None
    if not tools:  # It would retire every tool of the source.
        raise Mistake("Its listing is empty.")
    return Listing(tools, {})


def read_document(source: Source, path: Path) -> Listing:
    document = open_document(path)
    if source.kind == "openapi" and openapi.is_openapi(document.data):
        return openapi.read(document, source, supplied_parameters(source)).listing
    if source.kind == "http" and (entries := http.entries_in(document.data)) is not None:
        return listing_from_mcp(entries)
    raise Mistake("The kind openapi takes an OpenAPI document, and http a tools/list result.")


def ask_source(source: Source) -> Listing:
    try:
        return ask(lambda: kind_of(source).list_tools(source))
    except SourceError as error:
        if source.pk or not _needs_a_user(source):
            raise
        advice = "Connect your own account under Connections, then sync it."
        return Listing([], {}, (f"{error} {advice}",))


def _needs_a_user(source: Source) -> bool:
    """Whether the source uses personal credentials, so that a new site can't list its tools yet."""
    return hasattr(source, "credential") and source.credential.kind in Credential.PERSONAL
