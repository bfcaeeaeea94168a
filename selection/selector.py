"""Runs ranking in a background thread, with a timeout and a fallback to keywords."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection
from prometheus_client import Counter

from selection.embedding import Embedder, ModelUnavailable
from selection.lessons import lessons_of
from selection.ranking.ranker import Ranker, Ranking, Utterance, rank_by_keywords
from selection.ranking.signals import Lessons
from selection.snapshot import Snapshot, load
from tools.permissions import Permitted

logger = logging.getLogger(__name__)
FALLBACKS = Counter(
    "toolcrib_selection_keyword_rankings", "Rankings that fell back to keywords.", ["reason"]
)

LOADING_SECONDS = 10  # After an edit, a turn waits for the index rather than rank on old text.
DOWNLOAD_SECONDS = 60
MODEL_RETRY_SECONDS = 60
REMEMBERED_USERS = 500
OVERLOAD_SECONDS = 10  # A timeout this soon after another means that the worker is overloaded.


class Selector:
    """A process's embedding model and tool index, and the threads that load and use them."""

    def __init__(self) -> None:
        self.snapshot = Snapshot.empty()
        self._ranking = ThreadPoolExecutor(1, "ranking")
        self._loading = ThreadPoolExecutor(1, "index")
        self._ranker: Future[Ranker] | None = None
        self._model_asked = self._timed_out = -float("inf")
        self._queue: set[Future[Ranking]] = set()
        self._reading: Future[None] | None = None
        self._lessons = lru_cache(maxsize=REMEMBERED_USERS)(self._start_loading_lessons)

    async def prepare(self) -> None:
        """Load the embedding model and the index. If that is slow, return while loading goes on."""
        model, index = self._model(), self._loading.submit(self._load)
        await _finishes_within(model, DOWNLOAD_SECONDS)
        await _finishes_within(index, LOADING_SECONDS)

    async def refresh(self, version: UUID | None) -> None:
        """Reload the index if the tools' version has changed. On failure, keep the old index."""
        if self.snapshot.version != version:
            await _finishes_within(self._loading.submit(self._load), LOADING_SECONDS)

    def read_ahead(self, message: str, *, user_id: int) -> None:
        """Start embedding a message before its turn begins, if the ranking thread is idle."""
        model = self._ranker
        is_idle = not self._queue and (self._reading is None or self._reading.done())
        if is_idle and model and model.done() and not model.exception():
            self._reading = self._ranking.submit(model.result().reader.read_ahead, message, user_id)

    async def rank(
        self, permitted: Permitted, dialogue: Sequence[Utterance], *, user_id: int | None = None
    ) -> tuple[Ranking, str]:
        """Rank the permitted tools. Return the ranking, and why it used keywords alone, if it did.

        With `user_id`, that user's past messages affect the ranking, so show it to nobody else.
        """
        await self.refresh(permitted.version)
        outcome = await self._try_ranking(permitted, dialogue, user_id)
        if isinstance(outcome, Ranking):
            return outcome, ""
        FALLBACKS.labels(outcome).inc()
        logger.warning("Selection fell back to keywords: %s", outcome)
        return self.rank_by_keywords(permitted, dialogue), outcome

    def rank_by_keywords(self, permitted: Permitted, dialogue: Sequence[Utterance]) -> Ranking:
        snapshot = self.snapshot
        return rank_by_keywords(snapshot.index, snapshot.allowed(permitted), dialogue)

    async def _lessons_of(self, user_id: int | None) -> Lessons | None:
        """Return a user's lessons, cached until they change, or None if loading fails or lags."""
        if user_id is None or not (stamp := self.snapshot.usage.stamps.get(user_id)):
            return None
        job = self._lessons(user_id, stamp)
        if not job.done() and not await _finishes_within(job, LOADING_SECONDS):
            return None
        if job.exception():
            self._lessons.cache_clear()
            return None
        return job.result()

    def _start_loading_lessons(self, user_id: int, _stamp: object) -> Future[Lessons | None]:
        return self._loading.submit(_load_lessons, user_id)

    async def _try_ranking(
        self, permitted: Permitted, dialogue: Sequence[Utterance], user_id: int | None
    ) -> Ranking | str:
        """Rank in the ranking thread. Return the ranking, or a reason such as "timeout"."""
        lessons = await self._lessons_of(user_id)
        snapshot, model = self.snapshot, self._model()
        allowed = snapshot.allowed(permitted)
        if snapshot.version != permitted.version and allowed.sum() < len(permitted.tools):
            return "error"  # The index could not be loaded, and lacks some of these tools.
        if not model.done() or model.exception():
            return "no_model"
        about = (dialogue, lessons, snapshot.popularity, user_id)
        job = self._ranking.submit(model.result().rank, snapshot.index, allowed, *about)
        self._queue.add(job)
        job.add_done_callback(self._queue.discard)
        if await _finishes_within(job, settings.TOOLCRIB_SELECTION_TIMEOUT_MS / 1000):
            return "error" if job.exception() else job.result()
        crowded = len(self._queue) > 1 or time.monotonic() - self._timed_out < OVERLOAD_SECONDS
        self._timed_out = time.monotonic()
        job.cancel()  # If it has not begun, the thread is spared it.
        return "overload" if crowded else "timeout"

    def _model(self) -> Future[Ranker]:
        """Return a future of the ranker. Start loading it, or retry a minute after a failure."""
        model = self._ranker
        due = time.monotonic() - self._model_asked > MODEL_RETRY_SECONDS
        if model is None or (due and model.done() and model.exception()):
            self._model_asked = time.monotonic()
            model = self._ranker = self._ranking.submit(_load_ranker)
        return model

    def _load(self) -> None:
        try:
            self.snapshot = load(last=self.snapshot)
        finally:
            connection.close()


def _load_lessons(user_id: int) -> Lessons | None:
    try:
        return lessons_of(user_id)
    finally:
        connection.close()


def _load_ranker() -> Ranker:
    try:
        return Ranker(Embedder(settings.TOOLCRIB_EMBEDDING_MODEL))
    except ModelUnavailable as error:
        logger.error("%s Until then, selection falls back to every permitted tool.", error)
        raise


async def _finishes_within(job: Future[Any], seconds: float) -> bool:
    """Wait up to `seconds` for a job, and return whether the job ended. Log any error it raises."""
    awaited = asyncio.wrap_future(job)
    awaited.add_done_callback(_log_failure)
    await asyncio.wait([awaited], timeout=seconds)
    return job.done()  # Not `awaited`: a busy event loop may not have heard yet.


def _log_failure(job: asyncio.Future[Any]) -> None:
    if not job.cancelled() and job.exception():
        logger.error("Selection failed", exc_info=job.exception())


selector = Selector()
