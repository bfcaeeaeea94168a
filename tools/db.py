"""Reaching Postgres from async code, and fitting text and JSON into it."""

import asyncio
import contextvars
import json
import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, models

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 15
UNREACHABLE = (OperationalError, InterfaceError)

_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="db")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


async def run(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run ORM code off the event loop, then hand its connection back to the pool.

    A turn outlives its request, so nothing else would release the connection.
    """

    def job() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            connection.close()

    context = contextvars.copy_context()
    return await asyncio.get_running_loop().run_in_executor(_threads, context.run, job)


async def run_with_retries(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `run`, but outlasts a restart of Postgres. The function must be safe to repeat."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await run(function, *args, **kwargs)
        except UNREACHABLE:
            if time.monotonic() > deadline:
                raise
            logger.warning("Postgres is unreachable; trying again")
            await asyncio.sleep(0.25)


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which neither Postgres nor a provider accepts."""
    return _UNSTORABLE.sub("\ufffd", text)


class ExactJSONField(models.JSONField):
    """JSON kept as text. jsonb would reorder keys, which models read in order, and refuse NUL."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        return json.dumps(value, separators=(",", ":"))
