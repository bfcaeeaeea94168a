"""Classifying and describing the errors of an MCP connection."""

import re
import socket
import ssl
from contextlib import suppress
from typing import Any

import httpx2
from django.conf import settings
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import PARSE_ERROR, URL_ELICITATION_REQUIRED
from pydantic import ValidationError
from yarl import URL

from tools.credentials import Auth
from tools.credentials.recognition import public_host
from tools.errors import NotConnected, SourceError
from tools.models import Source
from tools.sources.mcp.messages import AnswerTooLarge
from tools.sources.mcp.sessions import NotStarted
from tools.sources.mcp.transports import HttpStatusError, OtherOrigin
from tools.text import compact

QUOTED_CHARACTERS = 2000
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>")


def root_cause(error: BaseException) -> BaseException:
    """Unwrap exception groups and connection errors, and return the error that caused them."""
    if isinstance(error, BaseExceptionGroup):
        return root_cause(error.exceptions[0])
    if isinstance(error, NotStarted | ConnectionClosedError) and error.__cause__:
        return root_cause(error.__cause__)
    return error


def never_arrived(error: BaseException) -> bool:
    """Return whether the error proves that the server did not run the call."""
    if isinstance(error, NotStarted):
        return True
    cause = root_cause(error)
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return cause.request.method == "POST"  # A GET resumes the answer to a call that arrived.
    return isinstance(cause, HttpStatusError) and cause.code < 500 and cause.code != 408


def explain(error: BaseException, source: Source, auth: Auth) -> str:
    """Describe a connection error in a sentence, with the server's own reason if it gave one."""
    server = "The MCP server" + (
        f" at {URL(source.url).scheme}://{public_host(source.url)}" if source.url else ""
    )
    match cause := root_cause(error):
        case HttpStatusError():
            return f"{server} answered HTTP {cause.code}.{quote(cause, auth)}"
        case AnswerTooLarge():
            return f"{server} sent more than {settings.TOOLCRIB_MCP_MAX_ANSWER_BYTES:,} bytes."
        case OtherOrigin():
            return f"{server} pointed to another host, which was not contacted."
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return f"{server} could not be reached{_connect_failure_reason(cause)}."
        case TimeoutError():
            return f"{server} did not answer in time."
        case ConnectionClosedError() | httpx2.TransportError():
            return f"{server} {'closed the connection' if source.url else 'exited'}."
        case OSError() if not source.url:
            what = cause.filename or source.config["command"]
            return f"{server} could not be started: {cause.strerror}: {auth.redact(what)}."
        case MCPError() if cause.code != PARSE_ERROR or not cause.message.startswith("Failed to p"):
            return f"{server} failed: {auth.redact(reason_in(cause))}"
        case MCPError() | ValidationError():
            return f"{server} sent something that is not valid MCP."
    return f"{server} could not be used ({type(cause).__name__})."


def reason_in(error: MCPError) -> str:
    """Return a JSON-RPC error's message and any data, unredacted."""
    if error.data in (None, "", [], {}, error.message):
        return error.message
    return f"{error.message}\n{error.data if isinstance(error.data, str) else compact(error.data)}"


def quote(error: HttpStatusError, auth: Auth) -> str:
    """Return " It said: " and an HTTP error's body, redacted and shortened, or "" without one."""
    inner = error.rpc_error
    said = auth.redact(reason_in(inner) if inner else error.body.decode(errors="replace")).strip()
    if said.startswith("<"):
        said = " ".join(_MARKUP.sub(" ", said).split())
    return said and f" It said: {said[:QUOTED_CHARACTERS]}"


def links_in(error: BaseException) -> list[Any]:
    """Return the "open this URL" requests in an MCP elicitation error, or [] for other errors."""
    inner = error.rpc_error if isinstance(error, HttpStatusError) else error
    if isinstance(inner, MCPError) and inner.code == URL_ELICITATION_REQUIRED:
        match inner.data:
            case {"elicitations": list(requests)}:
                return requests
    return []


def refusal_for(requests: list[Any], *, opening: str, auth: Auth) -> SourceError:
    """Build the error for an MCP server that asked the user for input, quoting its requests.

    Each link is given with its real host. The first also becomes a link on the call's card.
    """
    lines, links = [opening], []
    for request in filter(lambda each: isinstance(each, dict), requests):
        if request.get("message"):
            lines.append(f"It asked: {request['message']}")
        if host := _host_of(request.get("url")):
            links.append(auth.redact(request["url"]))
            lines.append(
                f"Only the user should open this link to {host}, if they trust it: {links[-1]}"
            )
    text = auth.redact("\n".join(lines))
    return NotConnected(text, url=links[0]) if links else SourceError(text)


def _host_of(link: Any) -> str | None:
    """Return the host of an http(s) URL, or None if the URL is invalid or ambiguous."""
    if isinstance(link, str) and link.isprintable() and re.fullmatch(r"https?://[^\s\\]+", link):
        with suppress(ValueError):
            return URL(link).raw_host
    return None


def _connect_failure_reason(error: BaseException | None) -> str:
    """Return a remark in brackets if TLS or DNS made a connection fail, else an empty string."""
    while error is not None:
        if isinstance(error, ssl.SSLError):
            return " (its TLS certificate or handshake was refused)"
        if isinstance(error, socket.gaierror):
            return " (its name is unknown)"
        error = error.__cause__ or error.__context__
    return ""
