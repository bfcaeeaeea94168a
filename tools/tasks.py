import logging
import time
from concurrent.futures import ThreadPoolExecutor

from celery import shared_task

from tools.calls import webhook
from tools.calls.log import index_calls
from tools.errors import SourceError
from tools.importing.sync import release_connection, sources_due, sync_source
from tools.models import Source

logger = logging.getLogger(__name__)

SYNCS_AT_ONCE = 16
INDEXING_SECONDS = 5


@shared_task
def index_call_log() -> None:
    """Add finished calls to the call log's search index, for a few seconds at most."""
    deadline = time.monotonic() + INDEXING_SECONDS
    while index_calls() and time.monotonic() < deadline:
        pass


@shared_task
def sync_due() -> None:
    """Sync the tools of every source whose periodic sync is due, in parallel."""
    with ThreadPoolExecutor(SYNCS_AT_ONCE, "sync") as threads:
        syncs = [threads.submit(sync_one, source.pk) for source in sources_due()]
    for sync in syncs:
        sync.result()  # Raises what nobody foresaw, once every source has had its turn.


@shared_task
def sync_one(source_id: int) -> None:
    try:
        sync_source(Source.objects.get(pk=source_id))
    except (SourceError, Source.DoesNotExist):
        # The cause can quote a command's stderr, which may hold anything.
        logger.warning("Could not sync source %s. Its page in the admin says why.", source_id)
    finally:
        release_connection()


@shared_task
def notify_approvers() -> None:
    webhook.send_due()
