"""The addresses in an OAuth exchange: where discovery starts, and which a client may name."""

from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host

RESOURCE_METADATA = ".well-known/oauth-protected-resource"
LOOPBACK = ("127.0.0.1", "::1", "localhost")
_USUAL_PORTS = {"http": 80, "https": 443}


def origin_of(request: HttpRequest) -> str:
    """Return this site's origin (scheme, host and port) as the OAuth client addressed it.

    Clients refuse metadata for any other origin. Behind https it is TOOLCRIB_URL, since a proxy may
    change the Host header. Over http, both localhost and 127.0.0.1 are in use.
    """
    return settings.TOOLCRIB_URL if request.is_secure() else f"http://{request.get_host()}"


def challenge(request: HttpRequest) -> str:
    """Return the WWW-Authenticate header that tells a refused client where to find the sign-in."""
    metadata = f"{origin_of(request)}/{RESOURCE_METADATA}{request.get_full_path()}"
    error = ', error="invalid_token"' if request.headers.get("Authorization") else ""
    return f'Bearer resource_metadata="{metadata}", scope="tools"{error}'


def is_this_site(url: str) -> bool:
    """Whether the URL has this site's scheme and port, and one of its host names."""
    try:
        theirs, ours = urlsplit(url), urlsplit(settings.TOOLCRIB_URL)
        usual_port = _USUAL_PORTS[ours.scheme]
        return (
            theirs.scheme == ours.scheme
            and (theirs.port or usual_port) == (ours.port or usual_port)
            and validate_host(split_domain_port(theirs.netloc)[0], settings.ALLOWED_HOSTS)
        )
    except ValueError:
        return False


def is_safe_redirect(url: str) -> bool:
    """Whether a code may be sent to this URL: by https, or to an app on the person's computer.

    It must be plain ASCII, so that the host on the consent page is the one a browser will visit.
    """
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return False
    if not (url.isascii() and url.isprintable()) or {" ", "\\"} & set(url):
        return False
    if parts.scheme == "http":
        return parts.hostname in LOOPBACK
    return parts.scheme in ("https", *settings.TOOLCRIB_OAUTH_APP_SCHEMES)


def destination_of(redirect_uri: str) -> str:
    """Say in a few words where a redirect leads: a host, or a program on the person's computer."""
    parts = urlsplit(redirect_uri)
    if parts.scheme == "https":
        return str(parts.hostname)
    if parts.scheme == "http":
        return "a program on your computer"
    return f"the app that opens {parts.scheme}: links"
