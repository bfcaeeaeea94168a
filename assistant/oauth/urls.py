"""The OAuth endpoints, under the names by which the toolkit finds them."""

from collections.abc import Callable
from typing import cast

from django.core.exceptions import BadRequest
from django.db import DataError
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.module_loading import import_string
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from assistant.oauth.addresses import RESOURCE_METADATA


def _view(name: str) -> Callable[..., HttpResponse]:
    """Return a view that imports the named class on first use, so that start-up doesn't."""

    @never_cache
    def view(request: HttpRequest, **arguments: str) -> HttpResponse:
        serve = import_string(name).as_view()
        try:
            return cast(HttpResponse, serve(request, **arguments))
        except (ValueError, DataError) as error:  # From a bad %-escape, or a NUL.
            raise BadRequest from error

    return view


_resource = _view("assistant.oauth.discovery.ResourceView")

app_name = "oauth2_provider"
urlpatterns = [
    *(path(RESOURCE_METADATA + end, _resource) for end in ("", "/mcp", "/mcp/")),
    path(
        ".well-known/oauth-authorization-server",
        _view("oauth2_provider.views.OAuthServerMetadataView"),
    ),
    path("oauth/authorize/", _view("assistant.oauth.consent.ConsentView"), name="authorize"),
    path("oauth/token/", csrf_exempt(_view("assistant.oauth.grants.TokenView")), name="token"),
    path(
        "oauth/revoke/",
        csrf_exempt(_view("assistant.oauth.grants.RevocationView")),
        name="revoke-token",
    ),
    path(
        "oauth/register/",
        csrf_exempt(_view("assistant.oauth.clients.RegistrationView")),
        name="dcr-register",
    ),
    path(
        "oauth/register/<slug:client_id>/",
        _view("assistant.oauth.clients.RegisteredView"),
        name="dcr-register-management",
    ),
]
