"""Recognises an unreachable Postgres or a full disk, and words the error for people."""

import errno
import logging
import os
import shutil
import tempfile

import psycopg
from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from assistant.completions.errors import shaped_for
from assistant.embedded.home import Home
from assistant.logs import causes

logger = logging.getLogger(__name__)

# No code at all means that no server answered. The rest: connection lost, shutting down, full.
OUTAGE_CODES = ("08", "57P", "53300")
LEAST_FREE_BYTES = 16 * 2**20  # Postgres stops when it can't add a log segment of this size.
DISK_FULL = {
    "detail": "The server's disk is full, so nothing more can be stored. Tell an admin.",
    "code": "disk_full",
}


def is_outage(error: BaseException) -> bool:
    return any(
        isinstance(cause, psycopg.OperationalError)
        and (cause.sqlstate or "08").startswith(OUTAGE_CODES)
        for cause in causes(error)
    )


def is_disk_full(error: BaseException) -> bool:
    return any(
        isinstance(cause, psycopg.errors.DiskFull)
        or (isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT))
        for cause in causes(error)
    )


def has_disk_space() -> bool:
    """Whether the data, media and temporary folders each have enough free disk space."""
    folders = (settings.TOOLCRIB_HOME.path, settings.MEDIA_ROOT, tempfile.gettempdir())
    return all(
        shutil.disk_usage(folder).free >= LEAST_FREE_BYTES
        for folder in folders
        if os.access(folder, os.W_OK)
    )


def explain(error: BaseException) -> str:
    """A one-line error for the command line: why Postgres is unreachable, and what to do."""
    if os.environ.get("DATABASE_URL"):
        cause = str(error).strip().partition("\n")[0]
        return f"Cannot reach Postgres ({cause}). Check DATABASE_URL and that the server is up."
    return (
        f"Toolcrib is not running on {Home.from_environment().path}. "
        "Start it with `toolcrib up`, or set TOOLCRIB_HOME to the folder of the one that is."
    )


def unavailable(path: str) -> HttpResponse:
    logger.warning("Postgres cannot be reached; answering 503")
    detail = "The database cannot be reached right now. Try again in a moment."
    body = {"detail": detail, "code": "database_unavailable"}
    return JsonResponse(shaped_for(path, 503, body), status=503, headers={"Retry-After": "2"})


def disk_full(path: str = "") -> HttpResponse:
    logger.error("A disk is full; answering 503")
    return JsonResponse(shaped_for(path, 503, DISK_FULL), status=503)


class OutageMiddleware(MiddlewareMixin):
    """Answers 503 when a view fails because Postgres is unreachable or a disk is full."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if is_disk_full(error):
            return disk_full(request.path_info)
        return unavailable(request.path_info) if is_outage(error) else None
