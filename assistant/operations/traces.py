"""Sending a web worker's spans to the exporter that the `OTEL_*` variables name."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points, version

from django.conf import settings

from tools import tracing

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 2


@contextmanager
def exporting() -> Iterator[None]:
    """Export OpenTelemetry spans during the block, if tracing is set up, and flush at its end.

    The tracer provider is not made global. That would turn on libraries' spans, and those of the
    MCP SDK quote error messages and whatever tool name a client sends.
    """
    if not settings.TRACES_EXPORTER:
        yield
        return
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    (exporter,) = entry_points(group="opentelemetry_traces_exporter", name=settings.TRACES_EXPORTER)
    defaults = Resource.create({"service.name": "toolcrib", "service.version": version("toolcrib")})
    resource = defaults.merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter.load()()))
    tracing.use(provider.get_tracer("toolcrib", version("toolcrib")))
    try:
        yield
    finally:
        tracing.use(None)
        # In a thread that can be left behind, as the SDK would wait 30 s for a dead collector.
        flush = threading.Thread(target=provider.shutdown, daemon=True)
        flush.start()
        flush.join(FLUSH_SECONDS)
        if flush.is_alive():
            logger.warning("The last spans were not sent, as the collector did not take them")


class SkipRedisMetrics:
    """An import hook that keeps redis-py from loading OpenTelemetry's SDK, which takes 40 ms."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        redis = sys.modules.get("redis")
        if name == "opentelemetry.sdk.metrics" and redis and not hasattr(redis, "Redis"):
            raise ModuleNotFoundError(name)  # Only while redis is being imported.
