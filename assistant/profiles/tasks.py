import logging

from celery import shared_task
from kombu.exceptions import OperationalError

from assistant.profiles import writer

logger = logging.getLogger(__name__)


@shared_task
def write_due() -> None:
    """Have a model write the tool profiles that are missing, unless another worker is doing so."""
    if not writer.sources_due():
        return
    try:
        model = writer.profile_model()
    except writer.WritingFailed:
        writer.pause_new_sources()
        return  # Each source's page says why.
    with writer.writing_lock(wait=False) as is_held:
        for source in writer.sources_due() if is_held else ():
            try:
                writer.write_profiles(source, model)
            except writer.WritingFailed:
                logger.warning("Could not write the profiles of %s. Its page says why.", source)


def write_soon() -> None:
    try:
        write_due.delay()
    except OperationalError:
        logger.warning("Redis is unreachable, so profiles wait for the periodic task")
