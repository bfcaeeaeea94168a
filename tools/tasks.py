import logging

from celery import shared_task
from django.conf import settings

from tools.importing.sync import sources_due, sync_source
from tools.models import Source
from tools.sources import SourceError

logger = logging.getLogger(__name__)


@shared_task
def sync_due() -> None:
    """One task a source, so that one that is slow or broken holds up no other."""
    for source in sources_due():
        sync_one.apply_async([source.pk], expires=settings.TOOLCRIB_LISTING_SECONDS)


@shared_task
def sync_one(source_id: int) -> None:
    for source in Source.objects.filter(pk=source_id):
        try:
            sync_source(source)
        except SourceError as error:
            logger.warning("Could not sync %s: %s", source.name, error)
