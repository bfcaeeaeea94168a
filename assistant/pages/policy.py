"""The content security policy: a page loads and runs only what this server ships."""

from collections.abc import Awaitable, Callable
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.http import HttpRequest, HttpResponseBase
from django.utils.decorators import sync_and_async_middleware

# No form-action: browsers apply it to the redirect that takes a user to an identity provider.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# The admin's JSON editor and the API's browsable docs need inline code.
EXEMPT = ("/admin/", "/api/")


def _protected(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    if not request.path_info.startswith(EXEMPT):
        response.headers.setdefault("Content-Security-Policy", POLICY)
    return response


@sync_and_async_middleware
def content_security_policy(
    get_response: Callable[[HttpRequest], Any],
) -> Callable[[HttpRequest], HttpResponseBase | Awaitable[HttpResponseBase]]:
    """Written both ways, so that no request changes threads for the sake of a header."""

    def plain(request: HttpRequest) -> HttpResponseBase:
        return _protected(request, get_response(request))

    async def awaiting(request: HttpRequest) -> HttpResponseBase:
        return _protected(request, await get_response(request))

    return awaiting if iscoroutinefunction(get_response) else plain
