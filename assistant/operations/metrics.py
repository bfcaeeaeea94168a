"""Prometheus metrics. Figures come from Postgres, so every worker and machine reports the same."""

import os
from collections.abc import Iterator, Mapping
from datetime import timedelta

import redis
from django.conf import settings
from django.db.models import Aggregate, Count, FloatField, QuerySet, Sum
from django.utils import timezone
from prometheus_client import REGISTRY, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from assistant.models import Turn
from assistant.turns.recovery import orphans
from tools.models import Call

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
WINDOW = timedelta(minutes=5)  # Totals since the start would scan every row on every scrape.
STAGES = ("selection", "first_token", "tools", "total")


class Percentile95(Aggregate):
    template = "percentile_cont(0.95) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = FloatField()


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"toolcrib_{name}", meaning, value=value)


def gauges(name: str, meaning: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"toolcrib_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value or 0))
    return family


def by_state(rows: QuerySet[Turn] | QuerySet[Call], states: list[str]) -> dict[str, int]:
    return dict.fromkeys(states, 0) | dict(rows.values_list("state").annotate(Count("pk")))


def turn_metrics() -> Iterator[Metric]:
    running = Turn.objects.filter(state=Turn.State.RUNNING)
    yield gauge("turns_running", "Turns running now.", running.count())
    yield gauge("turns_orphaned", "Turns whose worker died, not yet reclaimed.", orphans().count())

    recent = Turn.objects.filter(created__gte=timezone.now() - WINDOW)
    states = by_state(recent, Turn.State.values)
    yield gauges("recent_turns", "Turns begun in the last 5 minutes.", "state", states)
    sums = {kind: Sum(f"{kind}_tokens") for kind in ("input", "cached", "output")}
    yield gauges("recent_tokens", "Tokens of those turns.", "kind", recent.aggregate(**sums))
    times = recent.filter(state=Turn.State.FINISHED).aggregate(
        **{f"{stage}_p95": Percentile95(f"{stage}_ms") for stage in STAGES}
    )
    seconds = {stage: (times[f"{stage}_p95"] or 0) / 1000 for stage in STAGES}
    yield gauges("recent_p95_seconds", "95th percentile of the finished ones.", "stage", seconds)


def call_metrics() -> Iterator[Metric]:
    waiting = Call.objects.filter(state=Call.State.WAITING).count()
    yield gauge("approvals_waiting", "Calls waiting for their user.", waiting)
    recent = Call.objects.filter(created__gte=timezone.now() - WINDOW)
    states = by_state(recent, Call.State.values)
    yield gauges("recent_calls", "Calls made in the last 5 minutes.", "state", states)


def redis_metrics() -> Iterator[Metric]:
    queued = None
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=1) as client:
            queued = client.llen("celery")
    except redis.RedisError:
        pass  # Reported just below.
    yield gauge("redis_up", "Whether Redis answers.", queued is not None)
    if isinstance(queued, int):
        yield gauge("tasks_queued", "Celery tasks that no worker has taken.", queued)


class Figures(Collector):
    def collect(self) -> list[Metric]:
        return [*turn_metrics(), *call_metrics(), *redis_metrics()]


def report() -> bytes:
    registry = CollectorRegistry()
    registry.register(Figures())
    # Counters that the code keeps, such as of fallbacks. Under `up`, those of all its processes.
    shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
    registry.register(MultiProcessCollector(None) if shared else REGISTRY)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
