"""Prometheus metrics. Figures come from Postgres, so every worker and machine reports the same."""

import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

import redis
from django.conf import settings
from django.db.models import Aggregate, Count, FloatField, Q, QuerySet, Sum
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
MAX_GROUPS, OTHERS = 50, "(other)"

Groups = Mapping[str, Mapping[str, Any]]  # The figures of each model or source.


class Percentile95(Aggregate):
    template = "percentile_cont(0.95) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = FloatField()


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"toolcrib_{name}", meaning, value=value)


def gauges(name: str, meaning: str, labels: list[str], groups: Groups) -> Metric:
    """Build a Prometheus gauge with one sample for each figure of each group."""
    family = GaugeMetricFamily(f"toolcrib_{name}", meaning, labels=labels)
    for group, figures in groups.items():
        for key, value in figures.items():
            family.add_metric([key, group], float(value or 0))
    return family


def totals(rows: QuerySet[Any], by: str, figures: Mapping[str, Aggregate]) -> Groups:
    """Group rows by the field `by`, and compute the aggregates in `figures` for each group.

    The group "" always exists. Groups past the busiest `MAX_GROUPS` are added up as one, which
    bounds a gauge's series.
    """
    groups = {"": dict.fromkeys(figures, 0.0)}
    found = rows.values_list(by).annotate(rows=Count("pk"), **figures).order_by("-rows", by)
    for rank, (name, _, *values) in enumerate(found):
        label = name if rank < MAX_GROUPS else OTHERS
        group = groups.setdefault(label, dict.fromkeys(figures, 0.0))
        for key, value in zip(figures, values, strict=True):
            group[key] += float(value)
    return groups


def counts_of(states: list[str]) -> dict[str, Aggregate]:
    return {state: Count("pk", filter=Q(state=state)) for state in states}


def stage_seconds(turns: QuerySet[Turn], models: list[str]) -> Groups:
    """The 95th percentile of each stage of a turn, in seconds, by model and under "" for all."""
    times = {stage: Percentile95(f"{stage}_ms") / 1000 for stage in STAGES}
    found = turns.filter(model__in=models).values_list("model").annotate(**times)
    by_model = {model: dict(zip(STAGES, values, strict=True)) for model, *values in found}
    return by_model | {"": turns.aggregate(**times)}


def turn_metrics() -> Iterator[Metric]:
    running = Turn.objects.filter(state=Turn.State.RUNNING)
    yield gauge("turns_running", "Turns running now.", running.count())
    yield gauge("turns_orphaned", "Turns whose worker died, not yet reclaimed.", orphans().count())

    recent = Turn.objects.filter(created__gte=timezone.now() - WINDOW)
    states = totals(recent, "model", counts_of(Turn.State.values))
    yield gauges("recent_turns", "Turns begun in the last 5 minutes.", ["state", "model"], states)
    sums = {kind: Sum(f"{kind}_tokens") for kind in ("input", "cached", "output")}
    tokens = totals(recent, "model", sums)
    yield gauges("recent_tokens", "Tokens of those turns.", ["kind", "model"], tokens)
    seconds = stage_seconds(recent.filter(state=Turn.State.FINISHED), list(states))
    meaning = "95th percentile of the finished ones."
    yield gauges("recent_p95_seconds", meaning, ["stage", "model"], seconds)


def call_metrics() -> Iterator[Metric]:
    waiting = Call.objects.filter(state=Call.State.WAITING).count()
    yield gauge("approvals_waiting", "Calls waiting for approval.", waiting)
    recent = Call.objects.filter(created__gte=timezone.now() - WINDOW)
    states = totals(recent, "source_name", counts_of(Call.State.values))
    yield gauges("recent_calls", "Calls made in the last 5 minutes.", ["state", "source"], states)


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
