"""OpenTelemetry spans, and the trace context that arrives with requests and leaves with calls.

Until `use` is given a tracer, nothing here imports OpenTelemetry or makes a span. A span holds only
ids, counts, states and the names that admins chose: never what a user, a model or a tool wrote.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from contextvars import Context
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

Attributes = Mapping[str, Any]

_tracer: Tracer | None = None


def use(tracer: Tracer | None) -> None:
    global _tracer
    _tracer = tracer


@contextmanager
def span(name: str, *, is_client: bool = False) -> Iterator[Span | None]:
    """Open a tracing span as a child of the current one. Yields None if tracing is off.

    Of an exception, only the type is recorded.
    """
    if _tracer is None:
        yield None
        return
    from opentelemetry.trace import SpanKind

    with _tracer.start_as_current_span(
        name,
        kind=SpanKind.CLIENT if is_client else SpanKind.INTERNAL,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except asyncio.CancelledError:
            current.set_attribute("toolcrib.cancelled", True)
            raise
        except Exception as error:
            mark_failed(current, type(error).__name__)
            raise


def describe(span: Span, attributes: Attributes) -> None:
    """Set a span's attributes, skipping those that are None or empty."""
    span.set_attributes({k: v for k, v in attributes.items() if v is not None and v != ""})


def current_span() -> Span | None:
    if _tracer is None:
        return None
    from opentelemetry import trace

    return trace.get_current_span()


def mark_failed(span: Span, error_type: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


@contextmanager
def continuing(headers: Iterable[tuple[bytes, bytes]]) -> Iterator[None]:
    """Continue, inside the block, the trace that an incoming request's headers name."""
    if _tracer is None:
        yield
        return
    from opentelemetry import propagate, trace

    carrier = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}
    carrier.pop("baggage", None)  # Unread, since the parser logs what it can't read.
    with trace.use_span(trace.get_current_span(propagate.extract(carrier))):
        yield


def fresh_context() -> Context:
    """Create an empty `contextvars` context that keeps only the current trace."""
    fresh = Context()
    if _tracer is not None:
        from opentelemetry import context

        fresh.run(context.attach, context.get_current())
    return fresh


def add_headers(headers: MutableMapping[str, str]) -> None:
    """Add the current span's trace headers to an outgoing request, unless it has its own."""
    if _tracer is None:
        return
    from opentelemetry import propagate

    if not any(name in headers for name in propagate.get_global_textmap().fields - {"baggage"}):
        propagate.inject(headers)
