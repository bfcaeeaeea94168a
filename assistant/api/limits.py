"""How many requests, open streams and unread bytes one user may have in a worker."""

from contextlib import AbstractContextManager, ExitStack
from typing import Any

from django.conf import settings
from django.http import HttpResponse, HttpResponseBase
from rest_framework.request import Request
from rest_framework.views import APIView

from tools.fairness import PerUserLimit

# Fewer than the database connections, which each of them may hold.
requests = PerUserLimit(12, "You have too many requests under way. Wait for one to end.")
open_streams = PerUserLimit(
    3 * settings.TOOLCRIB_TURNS_AT_ONCE, "You have too many streams open. Close one, or a tab."
)
unread_bytes = PerUserLimit(
    64_000_000, "You have too many downloads under way. Wait for one to end, or stop it."
)


class LimitedView(APIView):
    """Refuses a user who is already being served too many requests, whatever tokens they use."""

    def check_throttles(self, request: Request) -> None:
        unread_bytes.check(request.user.pk)
        self._counted.enter_context(requests.holding(request.user.pk))
        self._reader = request.user.pk

    def dispatch(self, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self._counted, self._reader = ExitStack(), None
        with self._counted:
            response = super().dispatch(*args, **kwargs)
        vars(response)["reader"] = self._reader
        return response


def sending(response: HttpResponseBase) -> AbstractContextManager[None]:
    """Count a response's bytes against its user's limit on unread data, during the block."""
    is_whole = isinstance(response, HttpResponse)
    size = len(response.content) if is_whole else getattr(response, "held_bytes", 0)  # type: ignore[attr-defined]
    return unread_bytes.holding(getattr(response, "reader", None), size, check=False)
