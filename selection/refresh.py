"""Embeds tools again when their text, profile or example requests change."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.contrib.postgres.expressions import ArraySubquery
from django.db import connection, transaction
from django.db.models import Case, F, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import MD5, Cast, Concat

from selection.embedding import Embedder, Floats
from selection.models import Embedding, Example, Profile
from selection.ranking.entries import ToolFacts, tool_vectors
from tools.models import Tool
from tools.registry.cache import bump_version

BATCH = 250
STORED_AS = "<f2"
LAYOUT = 2  # Raise this when `tool_vectors` changes, so that every tool is embedded again.
EXAMPLES_PER_TOOL = 50  # The newest.
_LOCK = 0x656D626564  # Any number that no other advisory lock uses.


def text_digest() -> MD5:
    """Build SQL that hashes a tool's text with the model's name, to find stale vectors."""
    model = Value(f"{LAYOUT} {settings.TOOLCRIB_EMBEDDING_MODEL}")
    return MD5(Concat(model, "name", "description", "input_schema", output_field=TextField()))


def with_embedding_state(tools: QuerySet[Tool]) -> QuerySet[Any]:
    """Annotate tools with `embedding_state`: current, stale or missing."""
    examples = Example.objects.filter(tool=OuterRef("pk")).order_by("pk").values("text")
    parts = ArraySubquery(examples), F("profile__requests"), F("profile__use"), F("profile__needs")
    requests = [Cast(part, TextField()) for part in parts]
    current = Q(embedding__text_digest=F("text"), embedding__requests_digest=F("requests"))
    return tools.annotate(text=text_digest(), requests=MD5(Concat(*requests))).annotate(
        embedding_state=Case(
            When(embedding__isnull=True, then=Value("missing")),
            When(current, then=Value("current")),
            default=Value("stale"),
        )
    )


def embed_pending(progress: Callable[[int, int], None] | None = None) -> int:
    """Embed every enabled tool whose vectors are missing or stale, and return how many there were.

    `progress` is called with the number done and the total. May raise `ModelUnavailable`.
    """
    _delete_orphaned_vectors()
    ids = list(_pending().values_list("pk", flat=True))
    if not ids:
        return 0
    # Loaded for the job and then let go: a process that only embeds is idle nearly always.
    embedder = Embedder(settings.TOOLCRIB_EMBEDDING_MODEL)
    embed = lru_cache(maxsize=10_000)(embedder.embed)  # Tools' names share most of their words.
    for start in range(0, len(ids), BATCH):
        if _embed_batch(embed, ids[start : start + BATCH]):
            bump_version()
        if progress:
            progress(min(start + BATCH, len(ids)), len(ids))
    return len(ids)


def _delete_orphaned_vectors() -> None:
    """Delete the vectors of deleted tools, and the stale vectors of disabled tools.

    Such tools are not embedded again, so their rows could keep the text of a deleted example.
    """
    disabled = with_embedding_state(Tool.objects.filter(enabled=False))
    stale = Q(pk__in=disabled.filter(embedding_state="stale").values("pk"))
    Embedding.objects.filter(stale | ~Q(pk__in=Tool.objects.values("pk"))).delete()


def _pending() -> QuerySet[Any]:
    """Select the enabled tools whose vectors are missing or stale."""
    tools = with_embedding_state(Tool.objects.filter(enabled=True))
    return tools.exclude(embedding_state="current").order_by("pk")


@transaction.atomic
def _embed_batch(embed: Callable[[str], Floats], ids: list[int]) -> bool:
    """Embed and store those of these tools that still need it. Return whether any did."""
    # Under the lock, two processes neither repeat a batch nor write an old text over a new one.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
    tools = list(_pending().filter(pk__in=ids).only("name", "description", "input_schema"))
    examples: dict[int, list[str]] = defaultdict(list)
    for example in Example.objects.filter(tool__in=tools).order_by("-pk"):
        examples[example.tool_id].append(example.text)
    profiled = dict(Profile.objects.filter(tool__in=tools).values_list("tool", "requests"))
    rows = [
        _embedding(embed, tool, profiled.get(tool.pk, []) + examples[tool.pk][:EXAMPLES_PER_TOOL])
        for tool in tools
    ]
    fields = ["model", "text_digest", "requests_digest", "vectors", "dimensions", "requests"]
    Embedding.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["tool"], update_fields=fields
    )
    return bool(rows)


def _embedding(embed: Callable[[str], Floats], tool: Any, requests: list[str]) -> Embedding:
    about = ToolFacts(tool.name, tool.description, tool.input_schema, requests=requests)
    vectors = tool_vectors(embed, about)
    return Embedding(
        tool_id=tool.pk,
        model=settings.TOOLCRIB_EMBEDDING_MODEL,
        text_digest=tool.text,
        requests_digest=tool.requests,
        vectors=vectors.astype(STORED_AS).tobytes(),
        dimensions=vectors.shape[1],
        requests=requests,
    )
