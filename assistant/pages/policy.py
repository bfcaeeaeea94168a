"""The content security policy: a page loads and runs only what this server ships."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

Responder = Callable[[HttpRequest], HttpResponseBase]

# No form-action: browsers apply it to the redirect that takes a user to an identity provider.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def content_security_policy(get_response: Responder) -> Responder:
    def protect(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if not request.path_info.startswith("/api/"):  # Its browsable docs need inline code.
            response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return protect
