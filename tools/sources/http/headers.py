"""Which headers an argument may set."""

from tools.models import Source

# These only make a request stricter or its answer smaller, so they are always open.
CONDITIONAL = {
    "if-match",
    "if-none-match",
    "if-modified-since",
    "if-unmodified-since",
    "if-range",
}
# These say who calls, where to, or how the request is framed, so not even an admin opens them.
RESERVED = {
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "idempotency-key",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
}


def open_headers(source: Source) -> set[str]:
    """In lower case: the conditional headers, and those that an admin opened for this source."""
    opened = {name.lower() for name in source.config.get("open_headers", [])}
    return (CONDITIONAL | opened) - RESERVED
