"""Limits on what one user takes from a worker, so that nobody can starve the others."""

import asyncio
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakValueDictionary

current_user: ContextVar[int | None] = ContextVar("current_user", default=None)  # Their id.


class Share:
    """Lets each holder do `size` things at once. The rest of theirs wait in line."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._semaphores = WeakValueDictionary[Hashable, asyncio.Semaphore]()

    def of(self, holder: Hashable) -> asyncio.Semaphore:
        key = (asyncio.get_running_loop(), holder)
        return self._semaphores.setdefault(key, asyncio.Semaphore(self._size))


class ThreadShare:
    """Like `Share`, for code that runs in threads."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._semaphores = WeakValueDictionary[Hashable, threading.Semaphore]()
        self._lock = threading.Lock()

    def of(self, holder: Hashable) -> threading.Semaphore:
        with self._lock:
            return self._semaphores.setdefault(holder, threading.Semaphore(self._size))


class CpuAllowance:
    """Seconds of CPU for each user: `seconds` at once, regained at `rate` seconds a second."""

    def __init__(self, seconds: float, *, rate: float) -> None:
        self._seconds, self._rate = seconds, rate
        self._full_at: dict[int, float] = {}
        self._lock = threading.Lock()

    def left(self, user: int) -> float:
        return self._seconds - max(0, self._full_at.get(user, 0) - time.monotonic()) * self._rate

    @contextmanager
    def counting(self, user: int) -> Iterator[None]:
        """Spend what this thread uses within the block."""
        started = time.thread_time()
        try:
            yield
        finally:
            self.spend(user, time.thread_time() - started)

    def spend(self, user: int, seconds: float) -> None:
        with self._lock:
            start = max(self._full_at.get(user, 0), time.monotonic())
            self._full_at[user] = start + seconds / self._rate
