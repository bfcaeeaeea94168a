"""Registering the installed Python tools, at each start."""

import logging
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction

from tools.errors import SourceError
from tools.importing.sync import sync_source
from tools.models import Source
from tools.sources.python import OTHERS, STARTER, modules_of

logger = logging.getLogger(__name__)


def register_python_tools() -> None:
    """Create the sources for starter and installed Python tools if needed, and sync them."""
    with transaction.atomic():
        starter, is_new = Source.objects.get_or_create(name=STARTER, defaults=_new_source())
        if is_new:
            starter.groups.add(Group.objects.get_or_create(name=STARTER)[0])
    if modules_of(OTHERS):
        Source.objects.get_or_create(name=OTHERS, defaults=_new_source())
    for source in Source.objects.filter(kind="python"):
        try:
            for name, why in sync_source(source).skipped.items():
                logger.warning("Skipped the Python tool %s: %s", name, why)
        except SourceError as error:
            logger.error("Python tools were not registered: %s", error)


def _new_source() -> dict[str, Any]:
    return {"kind": "python", "trust_hints": True}  # Whoever installs code is trusted already.
