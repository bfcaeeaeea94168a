"""Django's ASGI handler, arranged for sync views that return async streams."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.signals import request_started
from django.db import close_old_connections, connection, reset_queries
from django.http import HttpRequest, HttpResponseBase
from servestatic.middleware import ServeStaticMiddleware

from assistant.api.deferred import Deferred
from tools.fairness import PerUserSemaphore

REQUEST_THREADS = 64
THREADS_PER_CLIENT = 4  # For one token or session. Its other requests wait, holding nothing.


class Handler(ASGIHandler):
    """An ASGI handler that runs each request's middleware and view on one pooled thread.

    Left alone, Django starts a thread for each request, crosses to it for every middleware, and
    keeps it, with its database connection, for as long as the response streams.
    """

    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        # These would cross to another thread, whose connection the request never uses.
        request_started.disconnect(reset_queries)
        request_started.disconnect(close_old_connections)
        threads = ThreadPoolExecutor(REQUEST_THREADS, "request")
        self._clients = PerUserSemaphore(THREADS_PER_CLIENT)
        self._in_a_thread = sync_to_async(self._respond, thread_sensitive=False, executor=threads)
        self._static_or_view = ServeStaticMiddleware(self._respond_when_free)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self.handle(scope, receive, send)

    def create_request(self, scope: Any, body_file: IO[bytes]) -> Any:
        size = body_file.seek(0, os.SEEK_END)
        body_file.seek(0)
        request, refusal = super().create_request(scope, body_file)
        if request and size:  # Parsers would take a chunked body, which has no length, for empty.
            request.META["CONTENT_LENGTH"] = str(size)
        return request, refusal

    async def get_response_async(self, request: HttpRequest) -> Any:
        return await self._static_or_view(request)

    async def send_response(self, response: HttpResponseBase, send: Any) -> None:
        from assistant.api.limits import sending  # It needs Django to be set up.

        while isinstance(response, Deferred):
            response = await response.resolve()
        with sending(response):
            await super().send_response(response, send)

    async def _respond_when_free(self, request: HttpRequest) -> HttpResponseBase:
        session = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
        async with self._clients.of(request.META.get("HTTP_AUTHORIZATION") or session or request):
            return await self._in_a_thread(request)

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        try:
            return self.get_response(request)
        finally:
            connection.close()
