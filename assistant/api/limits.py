"""How many requests and open streams one user may have in a worker."""

import threading
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from django.conf import settings
from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.views import APIView

from assistant import unread
from assistant.errors import OverLimit
from tools.models import User

REQUESTS_AT_ONCE = 12  # Fewer than the database connections, which each of them may hold.
STREAMS_PER_TURN = 3

_requests, _streams = Counter[Any](), Counter[int]()
_counting = threading.Lock()


class LimitedView(APIView):
    """Refuses a user who is already being served too many requests, whatever tokens they use."""

    _counted: Any = None

    def check_throttles(self, request: Request) -> None:
        unread.check_unread(request.user.pk)
        with _counting:
            if _requests[request.user.pk] >= REQUESTS_AT_ONCE:
                raise OverLimit("You have too many requests under way. Wait for one to end.")
            _requests[request.user.pk] += 1
            self._counted = request.user.pk

    def dispatch(self, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            response = super().dispatch(*args, **kwargs)
            unread.set_reader(response, self._counted)
            return response
        finally:
            if self._counted is not None:
                with _counting:
                    _requests[self._counted] -= 1


def check_streams(user: User) -> None:
    """Refuse to replay a turn to a user who has too many streams open."""
    if _streams[user.pk] >= (limit := STREAMS_PER_TURN * settings.TOOLCRIB_TURNS_AT_ONCE):
        raise OverLimit(f"You may have {limit} streams open at once. Close one, or another tab.")


async def counted(frames: AsyncGenerator[bytes, None], user: User) -> AsyncIterator[bytes]:
    _streams[user.pk] += 1
    try:
        async with aclosing(frames):
            async for batch in frames:
                yield batch
    finally:
        _streams[user.pk] -= 1
