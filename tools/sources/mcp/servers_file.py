"""Importing the `mcpServers` JSON file in which desktop apps and editors list MCP servers."""

import re
from collections import Counter
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
from django.core.exceptions import ValidationError
from django.utils.text import slugify

from tools import db
from tools.credentials.shared import attach_extras, check_move, validate_pair
from tools.errors import SourceError
from tools.models import Source
from tools.models.source import validate_url
from tools.sources import Listing, kind_of

MAX_SERVERS = 100
_PLACEHOLDER = re.compile(r"\$\{([\w:./-]{1,80}?)(?::-([^}]{0,500}))?\}")


@dataclass(frozen=True)
class Found:
    """A server found in the file, as an unsaved source with its headers or environment."""

    key: str  # What the file calls it.
    source: Source  # Not saved.
    extras: dict[str, str] = field(repr=False)  # Its headers or environment.

    async def list_tools(self) -> Listing:
        """Connect to the server with the file's settings and list its tools, saving nothing."""
        return await kind_of(self.source).list_tools(await db.run(self._with_credential))

    def save_secrets(self, source: Source) -> None:
        if self.extras:
            attach_extras(source, self.extras).save()

    def _with_credential(self) -> Source:
        """Return an unsaved source with the file's settings and any credential already stored."""
        source = Source.objects.filter(name=self.source.name).first() or copy(self.source)
        check_move(source, self.source.url, given=self.extras)
        source.url, source.config = self.source.url, self.source.config
        attach_extras(source, self.extras)
        return source


class ServersFile(NamedTuple):
    found: list[Found]
    skipped: dict[str, str]  # Name to reason.


class _Entry(pydantic.BaseModel, coerce_numbers_to_str=True):
    command: str = ""
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, str | bool | None] | None = None
    envFile: str = ""
    url: str = pydantic.Field(
        "", validation_alias=pydantic.AliasChoices("url", "serverUrl", "httpUrl")
    )
    headers: dict[str, str] | None = None
    disabled: bool = False
    enabled: bool = True


def is_servers_file(document: dict[str, Any]) -> bool:
    return _entries(document) is not None


def sources_in(document: dict[str, Any], *, name: str) -> ServersFile:
    """Build an unsaved source for each server in the file, skipping invalid entries.

    A single server is called `name`. Several are each called `name` plus their key in the file.
    """
    entries = _entries(document)
    if not isinstance(entries, dict) or not entries:
        raise SourceError('"mcpServers" must be an object that names at least one server.')
    if len(entries) > MAX_SERVERS:
        raise SourceError(f"The file lists more than {MAX_SERVERS} servers.")
    found: dict[str, Found] = {}
    skipped = {}
    for key, entry in entries.items():
        slug = name if len(entries) == 1 else _long_name(name, key)
        try:
            if slug in found:
                raise ValidationError(f"Another server in the file is also called {slug}.")
            found[slug] = Found(key, *_server(slug, _parse(entry)))
        except ValidationError as error:
            skipped[key] = error.messages[0]
    return ServersFile(list(found.values()), skipped)


def keep_earlier_names(servers: list[Found], *, name: str) -> None:
    """Rename the found servers to match the sources that an earlier import of the file made.

    Naming depends on whether the file has one server or several, which may have changed since.
    """
    stored = Source.objects.filter(kind="mcp", name__startswith=name).in_bulk(field_name="name")
    places = Counter(server.source.location for server in servers)
    for server in servers:
        source, place = server.source, server.source.location
        other = name if len(servers) > 1 else _long_name(name, server.key)
        is_same = other in stored and stored[other].location == place and places[place] == 1
        if is_same and (len(servers) == 1 or source.name not in stored):
            source.name = other


def _long_name(name: str, key: str) -> str:
    return f"{name}-{slugify(key) or 'server'}"[:64]


def _entries(document: dict[str, Any]) -> Any:
    """Return the file's "mcpServers" object, or VS Code's "servers" object, or None."""
    holder = document["mcp"] if isinstance(document.get("mcp"), dict) else document
    servers = holder.get("servers")
    return document.get("mcpServers", servers if isinstance(servers, dict) else None)


def _parse(entry: Any) -> _Entry:
    try:
        parsed = _Entry.model_validate(entry)
    except pydantic.ValidationError as error:
        where = error.errors()[0]["loc"]
        what = f'Its "{where[0]}" has the wrong type.' if where else "It must be an object."
        raise ValidationError(what) from None
    if parsed.disabled or not parsed.enabled:
        raise ValidationError("It is disabled in the file.")
    if parsed.envFile:
        raise ValidationError('"envFile" is not read. Put its variables under "env".')
    if bool(parsed.command) == bool(parsed.url):
        raise ValidationError('It needs either a "command" or a "url".')
    return parsed


def _server(name: str, entry: _Entry) -> tuple[Source, dict[str, str]]:
    given = (entry.headers if entry.url else entry.env) or {}
    known = {"pathSeparator": "/", "/": "/"}
    if entry.command:
        known |= dict.fromkeys(["userHome", "HOME", "env:HOME"], str(Path.home()))
    extras = {
        key: str(value).lower() if isinstance(value, bool) else _fill_placeholders(value, known)
        for key, value in given.items()
        if value is not None
    }
    for key, value in extras.items():
        validate_pair(key, value, as_header=bool(entry.url))
    if entry.url:
        validate_url(url := _fill_placeholders(entry.url, known))
        headers = {key: value.strip() for key, value in extras.items()}
        return Source(name=name, kind="mcp", url=url), headers
    # Programs such as mcp-remote fill these in themselves, which keeps secrets out of arguments.
    its_own = {key: f"${{{key}}}" for key in extras}
    args = [_fill_placeholders(argument, known | its_own) for argument in entry.args]
    config = {"command": _fill_placeholders(entry.command, known), "args": args}
    if entry.cwd:
        config["cwd"] = _fill_placeholders(entry.cwd, known)
    return Source(name=name, kind="mcp", config=config), extras


def _fill_placeholders(text: str, known: dict[str, str]) -> str:
    """Replace each `${NAME}` with its value in `known` or its default, or raise an error.

    The process's environment is never used, since it holds the app's own secrets.
    """

    def value(placeholder: re.Match[str]) -> str:
        name, default = placeholder.groups()
        if name not in known and default is None:
            raise ValidationError(f"Write the value in place of ${{{name}}}.")
        return known.get(name, default)

    if db.storable(text) != text:
        raise ValidationError("It holds characters that can't be passed on.")
    return _PLACEHOLDER.sub(value, text)
