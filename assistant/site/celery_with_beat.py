"""The Celery app for `toolcrib up`, with beat as a thread of the worker to save 100 MB."""

import logging
import os
import signal
import threading
from typing import Any

from celery.beat import Service
from celery.signals import worker_ready
from django.conf import settings

from assistant.site.celery import app

logger = logging.getLogger(__name__)


def beat() -> None:
    schedule = settings.TOOLCRIB_HOME.folder("run") / "beat-schedule"
    try:
        Service(app, schedule_filename=str(schedule)).start()
    except Exception:
        logger.exception("Beat failed. Stopping the worker, so that both are started again")
        os.kill(os.getpid(), signal.SIGTERM)


@worker_ready.connect
def start_beat(**_: Any) -> None:
    threading.Thread(target=beat, name="beat", daemon=True).start()
