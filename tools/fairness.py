"""Limits on what one user takes from a worker, so that nobody can starve the others."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from weakref import WeakValueDictionary

from tools.errors import OverLimit

current_user: ContextVar[int | None] = ContextVar("current_user", default=None)  # Their id.


class PerUserSemaphore:
    """Gives each user a semaphore of their own, which admits `size` tasks at once."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._semaphores = WeakValueDictionary[Hashable, asyncio.Semaphore]()

    def of(self, user: Hashable) -> asyncio.Semaphore:
        key = (asyncio.get_running_loop(), user)
        return self._semaphores.setdefault(key, asyncio.Semaphore(self._size))


class PerUserLimit:
    """Counts each user's use of a resource, such as open streams, and refuses more at `most`."""

    def __init__(self, most: int, refusal: str) -> None:
        self.most, self._refusal = most, refusal
        self._held, self._lock = Counter[int | None](), threading.RLock()

    def check(self, user: int | None) -> None:
        """Raise `OverLimit` if the user's count has reached the limit."""
        if self._held[user] >= self.most:
            raise OverLimit(self._refusal)

    @contextmanager
    def holding(self, user: int | None, amount: int = 1, *, check: bool = True) -> Iterator[None]:
        """Add `amount` to the user's count during the block, after checking their limit."""
        with self._lock:
            if check:
                self.check(user)
            self._held[user] += amount
        try:
            yield
        finally:
            with self._lock:
                self._held[user] -= amount


class CpuAllowance:
    """A token bucket of CPU time for each user: it holds `seconds`, and refills at `rate`."""

    def __init__(self, seconds: float, *, rate: float) -> None:
        self._seconds, self._rate = seconds, rate
        self._full_at: dict[int, float] = {}
        self._lock = threading.Lock()

    def left(self, user: int) -> float:
        return self._seconds - max(0, self._full_at.get(user, 0) - time.monotonic()) * self._rate

    @contextmanager
    def counting(self, user: int) -> Iterator[None]:
        """Charge the user for the CPU time that this thread uses inside the block."""
        started = time.thread_time()
        try:
            yield
        finally:
            self.spend(user, time.thread_time() - started)

    def spend(self, user: int, seconds: float) -> None:
        with self._lock:
            start = max(self._full_at.get(user, 0), time.monotonic())
            self._full_at[user] = start + seconds / self._rate
