"""Access tokens that a worker keeps in memory until shortly before they expire."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from tools.credentials.auth import AccessToken
from tools.credentials.grants import Grant

SWEEP_SECONDS = 60


@dataclass(repr=False)
class _Kept:
    value: str
    good_until: float

    def discard(self) -> None:
        self.good_until = 0


class TokenCache:
    """Access tokens by key. One whose grant states no life lasts `default_seconds`."""

    def __init__(self, *, default_seconds: float) -> None:
        self._default_seconds = default_seconds
        self._kept: dict[Hashable, _Kept] = {}
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._next_sweep = 0.0

    async def get(self, key: Hashable, fetch: Callable[[], Awaitable[Grant]]) -> AccessToken:
        """Return the access token cached under `key`, calling `fetch` if it is missing or expired.

        Concurrent calls share one fetch.
        """
        async with self._locks.setdefault((asyncio.get_running_loop(), key), asyncio.Lock()):
            kept, now = self._kept.get(key), time.monotonic()
            if kept is None or kept.good_until <= now:
                grant = await fetch()
                self._drop_expired()
                good_until = now + grant.usable_seconds(default=self._default_seconds)
                kept = self._kept[key] = _Kept(grant.access_token, good_until)
            return AccessToken(kept.value, kept.discard)

    def _drop_expired(self) -> None:
        if (now := time.monotonic()) >= self._next_sweep:
            self._next_sweep = now + SWEEP_SECONDS
            self._kept = {k: kept for k, kept in self._kept.copy().items() if kept.good_until > now}
