import logging
import threading

from celery import shared_task
from kombu.exceptions import OperationalError

from selection.embedding import ModelUnavailable
from selection.refresh import embed_pending

logger = logging.getLogger(__name__)

_running, _next = threading.Lock(), threading.Lock()


@shared_task
def embed() -> None:
    """One runs and one waits, so a long job never holds all of the worker's threads."""
    if not _next.acquire(blocking=False):
        return  # The one that waits will see this edit too.
    with _running:
        _next.release()
        try:
            embed_pending()
        except ModelUnavailable as error:
            logger.error("%s", error)


def embed_soon() -> None:
    try:
        embed.delay()
    except OperationalError:
        logger.warning("Redis is unreachable, so the edit waits for the periodic embedding")
