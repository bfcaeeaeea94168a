"""A loopback receiver of OTLP over HTTP, which decodes the spans that it is sent."""

import threading
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.backend import Backend


class ReceivedSpan(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    service: str
    events: list

    @property
    def as_parent(self):
        """How a `traceparent` that names this span begins."""
        return f"00-{self.trace}-{self.id}-"


def _value(any_value):
    value = getattr(any_value, any_value.WhichOneof("value"))
    return [_value(item) for item in value.values] if hasattr(value, "values") else value


def _attributes(owner):
    return {pair.key: _value(pair.value) for pair in owner.attributes}


class Collector(Backend):
    def reset(self):
        super().reset()
        self.body, self.headers = b"", {"Content-Type": "application/x-protobuf"}
        self.answering = threading.Event()  # Clear it, and requests hang.
        self.answering.set()

    def finish_request(self, *request):
        self.answering.wait()
        super().finish_request(*request)

    @property
    def everything(self):
        return b"".join(hit.body for hit in self.hits)

    @property
    def spans(self):
        """In the order in which they began."""
        batches = ExportTraceServiceRequest.FromString(self.everything).resource_spans
        found = [(s, one) for one in batches for scope in one.scope_spans for s in scope.spans]
        return [
            ReceivedSpan(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == span.status.STATUS_CODE_ERROR,
                _attributes(span),
                _attributes(batch.resource)["service.name"],
                [(event.name, _attributes(event)) for event in span.events],
            )
            for span, batch in sorted(found, key=lambda pair: pair[0].start_time_unix_nano)
        ]

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]
