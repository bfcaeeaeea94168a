"""Each tool's calls a minute, counted in Redis so that all workers share them."""

import asyncio
import logging
from collections.abc import Callable
from functools import cache

from django.conf import settings
from redis import RedisError

from tools.errors import SourceError
from tools.models import Tool

logger = logging.getLogger(__name__)


async def take_permit(tool: Tool) -> None:
    """Raise unless the tool may be called now. Without Redis, a limited tool may not."""
    if tool.calls_per_minute is None:
        return
    try:
        allowed = await asyncio.to_thread(lambda: _counter()(tool))
    except RedisError:
        logger.warning("Refused a call to %s: Redis is unreachable", tool.name)
        raise SourceError("Not run: this tool's rate limit can't be checked right now.") from None
    if not allowed:
        limit = f"{tool.calls_per_minute} calls a minute"
        raise SourceError(f"Not run: this tool is limited to {limit}. Try again shortly.")


@cache
def _counter() -> Callable[[Tool], bool]:
    from limits import RateLimitItemPerMinute
    from limits.storage import RedisStorage
    from limits.strategies import MovingWindowRateLimiter

    storage = RedisStorage(settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1)
    limiter = MovingWindowRateLimiter(storage)
    return lambda tool: limiter.hit(
        RateLimitItemPerMinute(tool.calls_per_minute or 0), "tool", str(tool.pk)
    )
