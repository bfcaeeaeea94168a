"""Exporting a source, and updating one in two steps: ask for its tools, then write."""

from pathlib import Path
from typing import Any

from django.db.models import QuerySet

from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.people import People
from assistant.configuration.reading import read_text
from assistant.configuration.rows import assign
from assistant.configuration.schema import Configuration, SourceEntry, export_entry
from assistant.configuration.sources import credentials, listings
from assistant.configuration.sources.grants import apply_grants, export_grants
from assistant.configuration.sources.overrides import apply_overrides, export_overrides
from assistant.configuration.sources.source_settings import config_for, export_settings
from assistant.configuration.sources.source_tools import (
    SourceTools,
    apply_endpoint,
    export_endpoints,
)
from assistant.configuration.variables import Variables, map_url
from tools.credentials.recognition import split_keys
from tools.credentials.shared import origin
from tools.importing import sync
from tools.importing.preview import Plan
from tools.importing.screening import screen
from tools.models import Credential, DeletedTool, Source, Tool
from tools.registry import editing
from tools.sources import ListedTool, Listing, installed_kinds, traits_of
from tools.sources.openapi import within_filter
from tools.sources.openapi.forms import FILTERS
from tools.text import some_of

_OF_INSTALLED = {"name", "kind", "notes", "deleted", "overrides", "grants"}
_URLS = {"url": "extras_env", "document_url": "document_keys_env"}  # And where their keys go.


def export_sources(sources: QuerySet[Source], variables: Variables) -> list[dict[str, Any]]:
    return [_export(source, variables) for source in sources.select_related("credential")]


def _export(source: Source, site_variables: Variables) -> dict[str, Any]:
    tools, variables = SourceTools(source), site_variables.of(source, f"source {source}")
    entry = export_entry(
        SourceEntry,
        source,
        **{key: variables.part(key).hide(getattr(source, key), map_url) for key in _URLS},
        document_keys_env=credentials.export_document_keys(source, variables),
        settings=export_settings(source, variables),
        credential=credentials.export_credential(source, variables),
        endpoints=export_endpoints(tools, variables),
        deleted=sorted(_deleted_from(source)),
        overrides=export_overrides(tools, variables),
        grants=export_grants(source, tools),
    )
    is_installed = traits_of(source).installed
    return {key: value for key, value in entry.items() if key in _OF_INSTALLED or not is_installed}


def prepare_sources(
    content: Configuration, folder: Path, variables: Variables
) -> list["SourceUpdate"]:
    """Validate each source in the file, then fetch its tools. Return the updates, still unsaved."""
    if unknown := sorted(content.listings.keys() - {entry.name for entry in content.sources}):
        raise Mistake("No source in this file has this name.", "listings", unknown[0])
    updates = []
    for position, entry in enumerate(content.sources):
        with at("sources", position):
            updates.append(SourceUpdate(entry, variables))
    for position, update in enumerate(updates):
        with at("sources", position):
            update.get_tools(folder, content.listings.get(update.entry.name))
    return updates


class SourceUpdate:
    """Applies one source's entry from a configuration file. Nothing is saved before `write`."""

    def __init__(self, entry: SourceEntry, variables: Variables) -> None:
        self.entry = entry
        self.changes: list[str] = []  # Those that a diff of two exports can't show.
        self.notes: list[str] = []
        self.source = Source.objects.filter(name=entry.name).first() or Source(kind=entry.kind)
        self.variables = variables.of(self.source, f"source {entry.name}")
        self.earlier_names = dict(self.source.variable_names)
        self.is_new = self.source.pk is None
        self.listing: Listing | None = None
        self.credential: Credential | None = None  # Set if it needs saving.
        self.is_changed = self.is_other_filter = False
        self.omits_deleted = False  # Whether the listing is an export's, without deleted tools.
        self.is_imported = False  # Whether `write` added or changed any of its tools.
        self.earlier_origin = origin(self.source.url)
        self.ungate = entry.trust_hints and not self.source.trust_hints
        self._check_kind()
        if not traits_of(self.source).installed:
            self._configure()
        self.has_new_notes = assign(self.source, {"notes": entry.notes})  # They need no sync.
        with at("notes"):
            Source._meta.get_field("notes").run_validators(entry.notes)

    def _check_kind(self) -> None:
        entry, source, kinds = self.entry, self.source, installed_kinds()
        if entry.kind != source.kind:
            raise Mistake(f"This source is already of the kind {source.kind}.", "kind")
        if entry.kind not in kinds:
            hint = suggestion(entry.kind, kinds) or f" The kinds are {', '.join(kinds)}."
            raise Mistake(f"There is no such kind.{hint}", "kind")
        given, traits = entry.model_fields_set, kinds[entry.kind]
        if traits.installed and self.is_new:
            raise Mistake("Its tools are not installed. Install them, and restart Toolcrib.")
        unfit = given - _OF_INSTALLED if traits.installed else set()
        unfit |= set() if traits.from_document else given & {"document", "document_url"}
        if unfit:
            raise Mistake(f"A source of the kind {entry.kind} has no such key.", min(unfit))

    def _configure(self) -> None:
        entry, source, variables = self.entry, self.source, self.variables
        source.name, command = entry.name, _command(source)
        values: dict[str, Any] = {"trust_hints": entry.trust_hints, "warm": entry.warm}
        values["look_ups"] = entry.look_ups
        for key in _URLS:
            with at(key):
                stored = getattr(source, key)
                values[key] = variables.part(key).fill_url(getattr(entry, key), stored=stored)
        with at("settings"):
            is_other_host = origin(values["url"]) != self.earlier_origin
            config = config_for(source, entry.settings, variables, is_other_host=is_other_host)
        self.is_other_filter = any(
            (config.get(key) or []) != (source.config.get(key) or []) for key in FILTERS
        )
        if "command" in config and entry.url:
            raise Mistake("Give either a url or a command.", "url")
        if "command" not in config and not entry.url and (source.url or entry.kind == "mcp"):
            raise Mistake("This key is required.", "url")
        if assign(source, values | {"config": config}):
            self.is_changed = True
            source.clean_fields()
        for key, instead in _URLS.items():
            if split_keys(values[key])[1]:
                raise Mistake(f"Its query holds a key. Name its variable in {instead}.", key)
        with at("document_keys_env"):
            keys = credentials.sealed_document_keys(source, entry.document_keys_env, variables)
            self.is_changed |= assign(source, {"sealed_document_keys": keys})
        if is_other_command := not self.is_new and command != _command(source):
            self.changes.append(f"The command of {source} changes.")
        with at("credential"):
            self.credential = credentials.change_credential(
                source, entry.credential, variables, is_other_command=is_other_command
            )

    def get_tools(self, folder: Path, exported: str | None) -> None:
        """Load the source's list of tools from a document, an exported listing or the source
        itself.

        A source whose entry has not changed is not contacted, so it may be down.
        """
        entry, source = self.entry, self.source
        restores = entry.deleted is not None and _deleted_from(source) - set(entry.deleted)
        is_stale = self.is_changed or self.credential or restores
        if entry.listing:
            with at("listing"):
                exported = read_text(folder / entry.listing)
        if entry.document:
            with at("document"):
                listing = listings.read_document(source, folder / entry.document)
        elif sync.can_sync(source) and not (self.is_new and exported):
            if not is_stale:
                return
            listing = listings.ask_source(source)
        else:
            stored = listings.stored_listing(source)
            if self.is_new and exported is None and not entry.endpoints:
                self.notes.append(f"{source} has no document, listing or endpoints, so no tools.")
            text = stored if exported is None else exported
            if text == stored and not (is_stale and stored):
                return
            listing = listings.parse_listing(text)
            self.omits_deleted = True
            if self.is_other_filter and text == stored:
                listing = listing._replace(tools=within_filter(listing.tools, source.config))
                self.notes.append(f"{source}: a wider filter adds no tool until it has a document.")
        self.listing = screen(listing, source=source)

    def write(self, people: People) -> None:
        entry, source = self.entry, self.source
        if Source.objects.filter(name=entry.name).first() != (None if self.is_new else source):
            raise Mistake("This source was added or deleted meanwhile. Try again.")
        if self.is_changed or self.has_new_notes:
            source.save()
        if self.credential:
            self.credential.save()
        if entry.deleted is not None:
            self._delete(entry.deleted)
        if self.listing is not None:
            self._import(self.listing)
        is_other_host = origin(source.url) != self.earlier_origin
        for position, endpoint in enumerate(entry.endpoints):
            with at("endpoints", position):
                apply_endpoint(source, endpoint, self.variables, is_other_host=is_other_host)
        tools = SourceTools(source)
        if entry.overrides is not None:
            apply_overrides(entry.overrides, tools, self.variables)
        if source.variable_names != self.earlier_names:
            source.save(update_fields=["variable_names"])
        if entry.grants is not None:
            self.changes += apply_grants(entry.grants, source, tools, people)

    def _delete(self, names: list[str]) -> None:
        source, earlier = self.source, _deleted_from(self.source)
        source.deleted_tools.filter(name_at_source__in=earlier - set(names)).delete()
        if not (added := set(names) - earlier):
            return
        known = {t.name_at_source for t in source.tools.all() if t.as_listed}
        known |= {tool.name for tool in self.listing.tools} if self.listing else set()
        # An export's listing leaves deleted tools out, so a new source may not know them.
        for name in [] if self.is_new else sorted(added - known):
            hint = suggestion(name, known)
            raise Mistake(f"This source lists no tool {name}.{hint}", "deleted", names.index(name))
        editing.delete(Tool.objects.filter(source=source, name_at_source__in=added))
        rows = [DeletedTool(source=source, name_at_source=name) for name in added]
        DeletedTool.objects.bulk_create(rows, ignore_conflicts=True)

    def _import(self, listing: Listing) -> None:
        source, listed = self.source, {tool.name for tool in listing.tools}
        omitted = _deleted_from(source) - listed if self.omits_deleted else ()
        tools = [*listing.tools, *(ListedTool(name, "", {}, {}) for name in omitted)]
        report = sync.apply(Plan(source, listing._replace(tools=tools), ungate=self.ungate))
        self.is_imported = bool(report.names)
        for action, names in report.names.items():
            self.changes.append(f"Tools of {source}, {len(names):,} {action}: {some_of(names)}")
        # What rules withhold is told once the file's own rules are stored.
        self.notes += [f"{source}: {n}" for n in report.notes if n not in report.rule_notes]
        self.notes += [f"{source}: skipped {name}: {why}" for name, why in listing.skipped.items()]


def _deleted_from(source: Source) -> set[str]:
    return {tool.name_at_source for tool in source.deleted_tools.all()} if source.pk else set()


def _command(source: Source) -> list[Any]:
    return [source.config.get(key) or None for key in ("command", "args", "cwd")]
