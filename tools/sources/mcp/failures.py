"""Classifying and describing the errors of an MCP connection."""

import socket
import ssl

import httpx2
from django.conf import settings
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import PARSE_ERROR
from pydantic import ValidationError

from tools.credentials import origin
from tools.models import Source
from tools.sources.mcp.sessions import NotStarted
from tools.sources.mcp.transports import AnswerTooLarge, HttpStatusError, OtherOrigin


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


def explain(error: BaseException, source: Source) -> str:
    """Describe a connection error in a sentence. It may quote the server, so redact it."""
    server = "The MCP server" + (f" at {origin(source.url)}" if source.url else "")
    match cause := root_cause(error):
        case HttpStatusError():
            return f"{server} answered HTTP {cause.code}."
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
            return f"{server} could not be started: {cause.strerror}: {what}."
        case MCPError() if cause.code != PARSE_ERROR:
            return f"{server} failed: {cause.message}"
        case MCPError() | ValidationError():
            return f"{server} sent something that is not valid MCP."
    return f"{server} could not be used ({type(cause).__name__})."


def _connect_failure_reason(error: BaseException | None) -> str:
    """Return a remark in brackets if TLS or DNS made a connection fail, else an empty string."""
    while error is not None:
        if isinstance(error, ssl.SSLError):
            return " (its TLS certificate or handshake was refused)"
        if isinstance(error, socket.gaierror):
            return " (its name is unknown)"
        error = error.__cause__ or error.__context__
    return ""
