import logging
import threading

from celery import shared_task
from celery.signals import worker_ready
from kombu.exceptions import OperationalError

from selection.embedding import ModelUnavailable
from selection.refresh import embed_pending

logger = logging.getLogger(__name__)

_running, _next = threading.Lock(), threading.Lock()


@shared_task
def embed() -> None:
    """Embed new and changed tools. Return at once if another run is already waiting its turn."""
    if not _next.acquire(blocking=False):
        return  # The one that waits will see this edit too.
    with _running:
        _next.release()
        try:
            embed_pending()
        except ModelUnavailable as error:
            logger.error("%s", error)


@worker_ready.connect  # After an upgrade or a change of model, tools rank by keywords until then.
def embed_soon(**_: object) -> None:
    """Queue the `embed` task. If Redis is down, leave the work to the periodic run."""
    try:
        embed.delay()
    except OperationalError:
        logger.warning("Redis is unreachable, so the edit waits for the periodic embedding")
