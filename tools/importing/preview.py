"""Working out what importing a document would change, without writing anything."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from django.core.exceptions import ValidationError

from tools.credentials.addresses import supplied_parameters
from tools.credentials.shared import check_move
from tools.db import storable
from tools.errors import SourceError
from tools.importing.changes import Report, compare
from tools.importing.safeguards import safeguard
from tools.importing.screening import ask, screen
from tools.models import Source
from tools.models.source import validate_url
from tools.sources import Listing, http, listing_from_mcp, openapi, traits_of
from tools.sources.http.documents import Document
from tools.sources.mcp.servers_file import is_servers_file, keep_earlier_names, sources_in

SERVERS_AT_ONCE = 8


class Options(NamedTuple):
    """The choices that an admin makes for an import."""

    name: str
    base_url: str = ""
    groups: Sequence[str] = ()
    trust_hints: bool = False
    warm: bool = False
    allow_commands: bool = False  # A stdio server is a command on this host.
    config: Mapping[str, list[str]] = {}  # For OpenAPI: the filter, and the opened headers.
    supplied: frozenset[tuple[str, str]] = frozenset()  # By a credential yet to be saved.


@dataclass(frozen=True)
class Plan:
    """A pending import of one source: the unsaved source, its tools and the groups to grant."""

    source: Source  # As it will be.
    listing: Listing
    groups: Sequence[str] = ()
    ungate: bool = False
    save_secrets: Callable[[Source], None] | None = None

    @cached_property
    def report(self) -> Report:
        return safeguard(self.source, compare(self.source, self.listing, ungate=self.ungate))


def preview(document: Document, options: Options) -> list[Plan]:
    """Plan the import of each source in the document. Raises SourceError if it is unusable."""
    try:
        return _plans(document, options)
    except SourceError as error:
        raise SourceError(f"{document.origin} was not imported. {error}") from None


def _plans(document: Document, options: Options) -> list[Plan]:
    data = document.data
    found = Source(name=options.name, document_url=document.url)
    if openapi.is_openapi(data):
        return [_openapi_plan(document, options)]
    if any(options.config.values()):
        raise SourceError("Filters and opened headers are only for OpenAPI documents.")
    if (entries := http.entries_in(data)) is not None:
        found.kind = "http"
        return [_plan(found, listing_from_mcp(entries), options)]
    if isinstance(data, dict) and is_servers_file(data):
        return _server_plans(document, options)
    raise SourceError("It is not an OpenAPI document, a tools/list result or an mcpServers file.")


def _openapi_plan(document: Document, options: Options) -> Plan:
    intended = Source.objects.filter(name=options.name).first() or Source()
    earlier_url = intended.url
    intended.url = options.base_url or intended.url
    intended.config = intended.config | dict(options.config)
    supplied = supplied_parameters(intended) | options.supplied
    listing, server, credential = openapi.read(document, intended, supplied)
    is_new = options.base_url.partition("?")[0] != earlier_url.partition("?")[0]
    if is_new and (url := _under_base_path(options.base_url, server)):
        note = "The document's base path is added to the base URL. The source's page can remove it."
        listing = listing._replace(notes=(note, *listing.notes))
        options = options._replace(base_url=url)
    found = Source(name=options.name, kind="openapi", document_url=document.url)
    found.url = _absolute_url(server, document)
    plan = _plan(found, listing, options)
    plan.source.config, plan.source.suggested_credential = intended.config, credential
    return plan


def _under_base_path(base_url: str, server: str) -> str:
    """Append the server URL's path to a base URL that has no path. Otherwise return ""."""
    try:
        given, path = urlsplit(base_url), urlsplit(server).path.rstrip("/")
    except ValueError:
        return ""
    # Without a scheme, "api.example/v1" and "{host}/v1" are all path.
    path = re.sub(r"\A[^/]*[.{][^/]*", "", path)
    if not given.netloc or given.path not in ("", "/") or not path or "{" in path:
        return ""
    return given._replace(path=path).geturl()


def _absolute_url(server: str, document: Document) -> str:
    """Resolve the document's server to an absolute URL. Returns "" if that is not possible."""
    try:
        address = urljoin(document.url, server)
        validate_url(address)
    except (ValidationError, ValueError):
        return ""
    return address


def _server_plans(document: Document, options: Options) -> list[Plan]:
    servers, skipped = sources_in(document.data, name=options.name)
    # A fetched file could change between being read by a person and being run.
    if any(server.source.config.get("command") for server in servers):
        if not options.allow_commands:
            raise SourceError("Only a superuser or the command line may add a command to run.")
        if document.url:
            raise SourceError("It names commands to run here. Save it, read it, import the file.")
    keep_earlier_names(servers, name=options.name)
    with ThreadPoolExecutor(SERVERS_AT_ONCE, "listing") as threads:
        listings = [threads.submit(ask, server.list_tools) for server in servers]
    plans: list[Plan] = []
    for server, listing in zip(servers, listings, strict=True):
        try:
            plan = _plan(server.source, listing.result(), options)
            plans.append(replace(plan, save_secrets=server.save_secrets))
        except SourceError as error:
            skipped[server.key] = str(error)
    if not plans:
        reasons = " ".join(f"{key}: {why}" for key, why in skipped.items())
        raise SourceError(f"No server in it can be used. {reasons}")
    plans[0].listing.skipped.update({storable(key): storable(why) for key, why in skipped.items()})
    return plans


def _plan(found: Source, listing: Listing, options: Options) -> Plan:
    source = Source.objects.filter(name=found.name).first() or found
    if source.kind != found.kind:
        raise SourceError(f"{source.name} is already a source of another kind ({source.kind}).")
    from_document = traits_of(source).from_document
    if from_document and not (source.pk or listing.tools or listing.skipped):
        raise SourceError("It lists no tools.")
    ungate = options.trust_hints and not source.trust_hints
    source.trust_hints, source.warm = options.trust_hints, options.warm
    if from_document:
        # Once calls have somewhere to go, only a person moves them, never a document.
        url = options.base_url or source.url or found.url
        check_move(source, url)
        source.url = url
        source.document_url = found.document_url
        if not source.url:
            note = "It names no server, so calls will fail until the source is given a base URL."
            listing = listing._replace(notes=(note, *listing.notes))
    else:
        admins_own = {key: value for key, value in source.config.items() if key == "stateless"}
        source.url, source.config = found.url, found.config | admins_own
    if options.warm and not options.trust_hints:
        note = "Nothing is opted in to warming: only reads are, and the hints are not trusted."
        listing = listing._replace(notes=(note, *listing.notes))
    _validate(source, options.groups)
    return Plan(source, screen(listing, source=source), options.groups, ungate)


def _validate(source: Source, groups: Sequence[str]) -> None:
    try:
        source.clean_fields()
    except ValidationError as error:
        name, messages = next(iter(error.message_dict.items()))
        raise SourceError(f"The source's {name} can't be used. {messages[0]}") from None
    if not all(0 < len(name) <= 150 for name in groups):
        raise SourceError("A group's name has 1 to 150 characters.")
