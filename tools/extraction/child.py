"""Parsers run in a process of their own, so that a hostile or huge file can't hurt a worker."""

import logging
import os
import subprocess
import sys
import threading

from django.conf import settings

from tools.extraction import Extracted, UnreadableFile

logger = logging.getLogger(__name__)

_at_once = threading.Semaphore(4)  # Bounds the memory that uploads take together.


def extract_in_child(reader: str, data: bytes) -> Extracted:
    seconds = settings.TOOLCRIB_EXTRACTION_SECONDS
    limits = [settings.TOOLCRIB_EXTRACTION_MEGABYTES, int(seconds) + 1]
    command = [
        sys.executable,
        "-P",
        "-m",
        "tools.extraction",
        reader,
        *map(str, limits),
    ]
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}  # No secrets.
    try:
        with _at_once:
            child = subprocess.run(
                command,
                input=data,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=env,
                timeout=seconds,
                check=True,
            )
    except subprocess.TimeoutExpired:
        raise UnreadableFile(
            f"Reading it took more than {seconds:g} seconds. Attach a part."
        ) from None
    except subprocess.CalledProcessError as error:
        logger.warning("The %s reader ended with status %s.", reader, error.returncode)
        raise UnreadableFile("It is damaged, or needs too much memory to read.") from None
    return Extracted.unpack(child.stdout)
