import logging

from celery import shared_task
from kombu.exceptions import OperationalError

from selection.indexing import embed_pending

logger = logging.getLogger(__name__)


@shared_task
def embed() -> None:
    embed_pending()


def embed_soon() -> None:
    try:
        embed.delay()
    except OperationalError:
        logger.warning("Redis is unreachable, so the edit waits for the periodic embedding")
