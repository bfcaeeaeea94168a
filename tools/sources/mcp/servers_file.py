"""The file in which desktop apps and editors list their MCP servers."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pydantic
from django.core.exceptions import ValidationError
from django.utils.text import slugify

from tools.credentials.shared import validate_pair
from tools.sources import SourceError

MAX_SERVERS = 100
_PLACEHOLDER = re.compile(r"\$\{([\w:.-]{1,80}?)(?::-[^}]{0,500})?\}")


@dataclass(frozen=True)
class Server:
    name: str  # For the source.
    url: str
    config: dict[str, Any]
    extras: dict[str, str] = field(repr=False)  # Headers or environment: for the credential.


class Servers(NamedTuple):
    found: list[Server]
    skipped: dict[str, str]  # Name to reason.


class _Entry(pydantic.BaseModel, coerce_numbers_to_str=True):
    type: str = ""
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


def sources_in(document: dict[str, Any], *, name: str) -> Servers:
    """A file's only server is called `name`; each of several, `name` and its own name."""
    entries = _entries(document)
    if not isinstance(entries, dict) or not entries:
        raise SourceError('"mcpServers" must be an object that names at least one server.')
    if len(entries) > MAX_SERVERS:
        raise SourceError(f"The file lists more than {MAX_SERVERS} servers.")
    found: dict[str, Server] = {}
    skipped = {}
    for key, entry in entries.items():
        slug = name if len(entries) == 1 else f"{name}-{slugify(key) or 'server'}"[:64]
        try:
            if slug in found:
                raise ValidationError(f"Another server in the file is also called {slug}.")
            found[slug] = _server(slug, _parse(entry))
        except ValidationError as error:
            skipped[key] = error.messages[0]
    if not found:
        reasons = " ".join(f"{key}: {reason}" for key, reason in skipped.items())
        raise SourceError(f"No server in the file can be used. {reasons}")
    return Servers(list(found.values()), skipped)


def _entries(document: dict[str, Any]) -> Any:
    """VS Code says "servers", in mcp.json or under "mcp". In OpenAPI, "servers" is a list."""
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
    if parsed.type == "sse":
        raise ValidationError("It uses the retired SSE transport. Give its Streamable HTTP URL.")
    if parsed.envFile:
        raise ValidationError('"envFile" is not read. Put its variables under "env".')
    if bool(parsed.command) == bool(parsed.url):
        raise ValidationError('It needs either a "command" or a "url".')
    return parsed


def _server(name: str, entry: _Entry) -> Server:
    given = (entry.headers if entry.url else entry.env) or {}
    extras = {
        key: str(value).lower() if isinstance(value, bool) else value
        for key, value in given.items()
        if value is not None
    }
    for text in (entry.url, entry.command, entry.cwd or "", *entry.args, *extras.values()):
        # Filling these in from our environment would hand the app's secrets to the server.
        if placeholder := _PLACEHOLDER.search(text):
            raise ValidationError(f"Write the value in place of ${{{placeholder[1]}}}.")
    for key, value in extras.items():
        validate_pair(key, value, as_header=bool(entry.url))
    if entry.url:
        _check_url(entry.url)
        return Server(name, entry.url, {}, {key: value.strip() for key, value in extras.items()})
    config = {"command": entry.command, "args": entry.args}
    return Server(name, "", config | ({"cwd": entry.cwd} if entry.cwd else {}), extras)


def _check_url(url: str) -> None:
    if not re.match(r"https?://[^/\s]", url):
        raise ValidationError('Its "url" must begin with http:// or https://.')
    if "@" in urlsplit(url).netloc:
        raise ValidationError('Its "url" holds a password. Put that under "headers".')
