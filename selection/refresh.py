"""Keeps each tool's stored vector in step with its text, examples and lessons."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from django.conf import settings
from django.contrib.postgres.expressions import ArraySubquery
from django.db import connection, transaction
from django.db.models import Case, F, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import MD5, Cast, Concat

from selection.embedding import Embedder, Floats
from selection.models import Embedding, Example, Lesson
from selection.ranking.index import USER_WEIGHT, tool_vector
from tools.models import Tool
from tools.registry.cache import bump_version

BATCH = 250
EXAMPLES_A_TOOL = 50  # The newest.
_LOCK = 0x656D626564  # Any number that no other advisory lock uses.


def text_digest() -> MD5:
    """Of a tool and the model. A vector is used only while this matches, so none is ever mixed."""
    model = Value(settings.TOOLCRIB_EMBEDDING_MODEL)
    return MD5(Concat(model, "name", "description", "input_schema", output_field=TextField()))


def with_embedding_state(tools: QuerySet[Tool]) -> QuerySet[Any]:
    """Adds `embedding_state`: current, stale or missing."""
    examples = Example.objects.filter(tool=OuterRef("pk")).order_by("pk").values("text")
    lessons = lessons_in_use().filter(tool=OuterRef("pk")).order_by("pk").values("pk")
    requests = [Cast(ArraySubquery(rows), TextField()) for rows in (examples, lessons)]
    current = Q(embedding__text_digest=F("text"), embedding__requests_digest=F("requests"))
    return tools.annotate(text=text_digest(), requests=MD5(Concat(*requests))).annotate(
        embedding_state=Case(
            When(embedding__isnull=True, then=Value("missing")),
            When(current, then=Value("current")),
            default=Value("stale"),
        )
    )


def lessons_in_use() -> QuerySet[Lesson]:
    return Lesson.objects.filter(model=settings.TOOLCRIB_EMBEDDING_MODEL)


def embed_pending(progress: Callable[[int, int], None] | None = None) -> int:
    """Embed every tool that needs it, so that each worker's next turn ranks it. Returns how many.

    `progress` is told how many are done, and of how many. May raise `ModelUnavailable`.
    """
    _drop_abandoned()
    ids = list(_pending().values_list("pk", flat=True))
    if not ids:
        return 0
    # Loaded for the job and then let go: a process that only embeds is idle nearly always.
    embedder = Embedder(settings.TOOLCRIB_EMBEDDING_MODEL)
    for start in range(0, len(ids), BATCH):
        if _embed_batch(embedder, ids[start : start + BATCH]):
            bump_version()
        if progress:
            progress(min(start + BATCH, len(ids)), len(ids))
    return len(ids)


def _drop_abandoned() -> None:
    """A disabled or deleted tool is not embedded again, so its row would keep what is forgotten."""
    disabled = with_embedding_state(Tool.objects.filter(enabled=False))
    stale = Q(pk__in=disabled.filter(embedding_state="stale").values("pk"))
    Embedding.objects.filter(stale | ~Q(pk__in=Tool.objects.values("pk"))).delete()


def _pending() -> QuerySet[Any]:
    tools = with_embedding_state(Tool.objects.filter(enabled=True))
    return tools.exclude(embedding_state="current").order_by("pk")


@transaction.atomic
def _embed_batch(embedder: Embedder, ids: list[int]) -> bool:
    # Under the lock, two processes neither repeat a batch nor write an old text over a new one.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
    tools = list(_pending().filter(pk__in=ids).only("name", "description", "input_schema"))
    examples: dict[int, list[str]] = defaultdict(list)
    for example in Example.objects.filter(tool__in=tools).order_by("-pk"):
        examples[example.tool_id].append(example.text)
    lessons: dict[int, dict[int, list[Floats]]] = defaultdict(lambda: defaultdict(list))
    for lesson in lessons_in_use().filter(tool__in=tools):
        lessons[lesson.tool_id][lesson.user_id].append(lesson.vector)
    rows = [
        _embedding(embedder, tool, examples[tool.pk][:EXAMPLES_A_TOOL], lessons[tool.pk])
        for tool in tools
    ]
    fields = ["model", "text_digest", "requests_digest", "vector", "taught", "examples"]
    Embedding.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["tool"], update_fields=fields
    )
    return bool(rows)


def _embedding(
    embedder: Embedder, tool: Any, examples: list[str], lessons: dict[int, list[Floats]]
) -> Embedding:
    requests = [(embedder.embed(example), 1.0) for example in examples]
    requests += [(np.mean(of_a_user, axis=0), USER_WEIGHT) for of_a_user in lessons.values()]
    vector, taught = tool_vector(
        embedder, tool.name, tool.description, tool.input_schema, requests=requests
    )
    return Embedding(
        tool_id=tool.pk,
        model=settings.TOOLCRIB_EMBEDDING_MODEL,
        text_digest=tool.text,
        requests_digest=tool.requests,
        vector=vector,
        taught=taught,
        examples="\n".join(examples),
    )
