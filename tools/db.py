"""Running database code from async code, advisory locks, and making text safe to store."""

import asyncio
import contextvars
import logging
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, models, transaction

from tools.fairness import PerUserSemaphore, current_user
from tools.text import compact

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 15
UNREACHABLE = (OperationalError, InterfaceError)

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Threads:
    """A thread pool for ORM code, in which one user holds at most `per_user` threads.

    With `pooled` off they connect to Postgres on their own, so they neither wait for the pool nor
    hold what turns need.
    """

    def __init__(self, name: str, size: int, *, per_user: int, pooled: bool = True) -> None:
        self._executor = ThreadPoolExecutor(size, name, None if pooled else leave_pool)
        self._share = PerUserSemaphore(per_user)

    async def run(self, job: Callable[[], T]) -> T:
        loop, share = asyncio.get_running_loop(), self._share.of(current_user.get())
        await share.acquire()
        future = self._executor.submit(contextvars.copy_context().run, job)
        try:
            return await asyncio.wrap_future(future)
        finally:
            if future.done():
                share.release()
            else:  # A thread can't be cancelled, so it counts as the user's until it ends.
                future.add_done_callback(
                    lambda _: loop.is_closed() or loop.call_soon_threadsafe(share.release)
                )


def leave_pool() -> None:
    """Make this thread connect to Postgres on its own, and not through the pool."""
    options = connection.settings_dict["OPTIONS"] | {"pool": None}
    connection.settings_dict = connection.settings_dict | {"OPTIONS": options}


_SHARED = Threads("db", 12, per_user=2)
# A Python tool sets this to threads of its own, so that its slow queries hold up only itself.
threads = contextvars.ContextVar("threads", default=_SHARED)


@contextmanager
def advisory_lock(number: int, *, wait: bool = True) -> Iterator[bool]:
    """Hold a Postgres advisory lock during the block, and yield whether it was acquired.

    Without `wait`, it is not acquired if another process has it. Each use needs its own number.
    """
    take = "SELECT true, pg_advisory_lock(%s)" if wait else "SELECT pg_try_advisory_lock(%s)"
    with connection.cursor() as cursor:
        cursor.execute(take, [number])
        (is_held, *_) = cursor.fetchone()
        try:
            yield is_held
        finally:
            if is_held:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [number])


@contextmanager
def user_lock(user_id: int) -> Iterator[datetime]:
    """Open a transaction that holds a per-user lock, and yield the database's current time.

    Starting a turn takes it, so one user's changes to their conversations happen one at a time.
    """
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT now(), pg_advisory_xact_lock(1, %s::int)", [user_id])
            now, _ = cursor.fetchone()
        yield now


async def run(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a synchronous database function in a thread, then release its connection.

    A turn outlives its request, so nothing else would release the connection.
    """

    def job() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            connection.close()

    return await threads.get().run(job)


async def run_with_retries(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a database function in a thread, retrying while Postgres is unreachable.

    The function must be safe to repeat.
    """

    def step() -> T:
        prepare_statements()
        return function(*args, **kwargs)

    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await run(step)
        except UNREACHABLE:
            if time.monotonic() > deadline:
                raise
            logger.warning("Postgres is unreachable; trying again")
            await asyncio.sleep(0.25)


def prepare_statements() -> None:
    """Turn on prepared statements for this thread's connection, until it is released.

    Only for a turn's own, which look up a few rows by a key. For a list or a report, a plan kept
    for the average user or tool is very slow for a busy one.
    """
    connection.ensure_connection()
    connection.connection.prepare_threshold = 2


def storable(text: str) -> str:
    """Replace NUL and lone surrogates in text, since Postgres and providers refuse them."""
    return _UNSTORABLE.sub("\ufffd", text)


class ExactJSONField(models.JSONField):
    """A JSON field stored as text, since jsonb would reorder keys and refuse NUL."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        return compact(value, ascii_only=True)
