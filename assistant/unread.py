"""The memory that is held by answers which their user's clients have yet to read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from django.http import HttpResponse, HttpResponseBase

from assistant.errors import OverLimit

MOST_BYTES = 64_000_000  # For one user in one worker.

_bytes = Counter[int | None]()


def check_unread(user_id: int | None) -> None:
    if _bytes[user_id] >= MOST_BYTES:
        raise OverLimit("You have too many downloads under way. Wait for one to end, or stop it.")


def set_reader(response: HttpResponseBase, user_id: int) -> None:
    vars(response)["reader"] = user_id


def set_held_bytes(response: HttpResponseBase, size: int) -> None:
    """Say how much memory a streamed response holds. Any other holds its content."""
    vars(response)["held_bytes"] = size


@contextmanager
def sending(response: HttpResponseBase) -> Iterator[None]:
    """Count the response against its reader while it is sent. Use it on the event loop."""
    reader, size = vars(response).get("reader"), vars(response).get("held_bytes", 0)
    if isinstance(response, HttpResponse):
        size = len(response.content)
    _bytes[reader] += size
    try:
        yield
    finally:
        _bytes[reader] -= size
