"""How a client becomes known: it registers (RFC 7591), or its id is the address of a document."""

import json
from typing import Any

from allauth.core import context, ratelimit
from django.http import HttpRequest, HttpResponse, JsonResponse
from oauth2_provider import cimd
from oauth2_provider.views import (
    DynamicClientRegistrationManagementView,
    DynamicClientRegistrationView,
)
from rest_framework.throttling import UserRateThrottle
from rest_framework.views import APIView

from assistant.oauth.addresses import is_safe_redirect
from tools.text import parse_json

MAX_REGISTRATION_BYTES = 8192
MAX_NAME_CHARACTERS = 100


def supported_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Reduce an OAuth client's registration metadata to the features that this server supports.

    django-oauth-toolkit refuses a client that lists anything more, as VS Code and ChatGPT do. The
    name is shown to people, so it loses invisible characters.
    """
    name = metadata.get("client_name")
    methods = metadata.get("token_endpoint_auth_methods_supported")
    words = name.split() if isinstance(name, str) else []
    supported: dict[str, Any] = {
        "client_name": "".join(filter(str.isprintable, " ".join(words)))[:MAX_NAME_CHARACTERS],
        "grant_types": ["authorization_code", "refresh_token"],
    }
    if isinstance(uris := metadata.get("redirect_uris"), list):
        supported["redirect_uris"] = [u for u in uris if isinstance(u, str) and is_safe_redirect(u)]
    if isinstance(methods, list) and "none" in methods:
        supported["token_endpoint_auth_method"] = "none"
    return metadata | supported


def refusal(error: str, description: str, status: int = 400) -> JsonResponse:
    """Return an error response in OAuth's JSON format."""
    return JsonResponse({"error": error, "error_description": description}, status=status)


class RegistrationView(DynamicClientRegistrationView):  # type: ignore[misc]
    """Registers a client for anyone who asks, within limits of size and rate."""

    def post(self, request: HttpRequest) -> HttpResponse:
        if int(request.META.get("CONTENT_LENGTH") or 0) > MAX_REGISTRATION_BYTES:
            why = f"A registration may have {MAX_REGISTRATION_BYTES} bytes at most."
            return refusal("invalid_client_metadata", why, 413)
        try:
            wanted = parse_json(request.body)
        except ValueError:
            wanted = None
        if not isinstance(wanted, dict):
            return refusal("invalid_client_metadata", "Send one JSON object.")
        metadata = supported_metadata(wanted)
        if not metadata.get("redirect_uris"):
            why = "List a redirect URI that uses https, http on localhost, or a known app's scheme."
            return refusal("invalid_redirect_uri", why)
        if not ratelimit.consume(request, action="register_client", key="everyone"):
            why = "Too many clients have registered. Try again later."
            return refusal("temporarily_unavailable", why, 429)
        request._body = json.dumps(metadata).encode()
        response: HttpResponse = super().post(request)
        if "client_secret" in (answer := json.loads(response.content)):
            response.content = json.dumps(answer | {"client_secret_expires_at": 0})
        response["Cache-Control"] = "no-store"
        return response


class RegisteredView(DynamicClientRegistrationManagementView):  # type: ignore[misc]
    """Shows a client its registration. A change would escape the limits, so none is taken."""

    http_method_names = ["get"]


class DocumentFetcher(cimd.SafeMetadataFetcher):  # type: ignore[misc]
    """Fetches a client's document. It connects only to public addresses and follows no redirect."""

    def fetch(self, client_id: str) -> tuple[dict[str, Any], int]:
        metadata, max_age = super().fetch(client_id)
        return supported_metadata(metadata), max_age


class FetchPermission(UserRateThrottle):
    """Lets a document be fetched only for someone who is signed in, and only so often."""

    scope, rate = "client_document", "10/minute"

    def has_permission(self, request: object, client_id: str) -> bool:
        page = context.request  # oauthlib's own request has no user.
        return bool(page.user.is_authenticated and self.allow_request(page, APIView()))
