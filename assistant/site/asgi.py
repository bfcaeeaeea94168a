"""The web application: Django, /mcp, a worker for turns, and a cap on the size of a request."""

import json
import os
from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from typing import Any

import django
from django.conf import settings

from assistant import gateway
from assistant.completions.errors import shaped_for
from assistant.operations.outages import DISK_FULL, is_disk_full
from assistant.operations.traces import exporting
from assistant.site.handler import Handler
from tools import tracing

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "assistant.site.settings")
django.setup(set_prefix=False)
django_application = Handler()

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class RequestTooLarge(Exception):
    pass


async def application(scope: dict[str, Any], receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await receive()
        with exporting():
            await _lifespan(receive, send)
        return await send({"type": "lifespan.shutdown.complete"})
    try:
        serve = gateway.application if scope["path"] in gateway.PATHS else django_application
        with tracing.continuing(scope["headers"]):
            await serve(scope, _capped(scope, receive), send)
    except RequestTooLarge:
        limit = settings.TOOLCRIB_MAX_REQUEST_MB
        each = settings.TOOLCRIB_MAX_ATTACHMENT_BYTES / 1e6
        detail = f"A request may have {limit} MB at most, and each file in it {each:g} MB."
        await _refuse(send, 413, shaped_for(scope["path"], 413, {"detail": detail}))
    except OSError as error:  # Django writes a large body to disk before any middleware runs.
        if not is_disk_full(error):
            raise
        await _refuse(send, 503, shaped_for(scope["path"], 503, DISK_FULL))


async def _refuse(send: Send, status: int, body: Mapping[str, Any]) -> None:
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(body).encode()})


def _capped(scope: dict[str, Any], receive: Receive) -> Receive:
    """Wrap an ASGI `receive` to raise RequestTooLarge once the body passes the size limit.

    Django would write a body of any size to disk.
    """
    room = settings.TOOLCRIB_MAX_REQUEST_MB * 2**20
    if int(dict(scope["headers"]).get(b"content-length", 0)) > room:
        raise RequestTooLarge

    async def receive_within_cap() -> Message:
        nonlocal room
        message = await receive()
        room -= len(message.get("body", b""))
        if room < 0:
            raise RequestTooLarge
        return message

    return receive_within_cap


async def _lifespan(receive: Receive, send: Send) -> None:
    """Run the ASGI lifespan: load what turns need, wait for the shutdown, and close it all."""
    from assistant.providers import http
    from assistant.providers.prices import load_price_list
    from assistant.turns.runner import runner
    from selection.offer import warm_up
    from tools.sources import mcp

    import_module(settings.ROOT_URLCONF)  # Now, rather than during the first request.
    load_price_list()
    await warm_up()
    runner.start()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await gateway.close()
    await runner.stop()
    await http.close()
    await mcp.close()
