"""The document that tells a client where to sign in for /mcp (RFC 9728)."""

from django.http import HttpRequest
from oauth2_provider import views

from assistant.oauth.addresses import RESOURCE_METADATA, origin_of


class ResourceView(views.OAuthProtectedResourceMetadataView):  # type: ignore[misc]
    def get_resource(self, request: HttpRequest) -> str:
        """Return the address of /mcp as the client was given it, with any slash and query."""
        path = request.get_full_path().removeprefix(f"/{RESOURCE_METADATA}")
        return origin_of(request) + (path if path.startswith("/") else "/mcp")
