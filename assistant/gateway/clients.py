"""Checks a request to /mcp: its host, origin and query, and whose token it carries."""

from typing import NamedTuple, cast

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest

from assistant.accounts.tokens import TokenPaused, TokenRefused, authenticate
from assistant.models import Token
from tools.calls.gate import Origin
from tools.models import Workspace
from tools.permissions import rights_of

NO_ASSISTANT = 0  # No assistant has this id, so it permits no tool.


class Client(NamedTuple):
    """The sender of an accepted request."""

    origin: Origin
    lists_all: bool  # Whether it asked for the tools themselves, with ?list=all.

    @property
    def user_id(self) -> int:
        return self.origin.user.pk


class PausedClient(NamedTuple):
    """The sender of a request whose token is paused. It is told why, and nothing else."""

    user_id: int
    why: str


class HttpRefusal(Exception):
    """The request is answered with this HTTP status before the SDK sees it."""

    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail


def check_address(request: HttpRequest) -> None:
    """Raise HttpRefusal for a wrong host or scheme, another site's page, or an unknown query.

    Django's middleware doesn't run for /mcp, so its checks are repeated here.
    """
    try:
        here = f"{request.scheme}://{request.get_host()}"
    except DisallowedHost:
        raise HttpRefusal(400, "This host is not TOOLCRIB_URL's, nor an allowed one.") from None
    if settings.SECURE_SSL_REDIRECT and not request.is_secure():
        raise HttpRefusal(400, f"Use {settings.TOOLCRIB_URL}/mcp.")
    if request.META.get("HTTP_ORIGIN", here) not in (here, settings.TOOLCRIB_URL):
        raise HttpRefusal(403, "Pages of other sites may not use this server.")
    # If it were ignored, a misspelt `assistant` would give the client every tool.
    for name, values in request.GET.lists():
        if len(values) > 1 or (name != "assistant" and (name, values) != ("list", ["all"])):
            raise HttpRefusal(400, "The address takes only list=all and assistant=NAME, once each.")


def identify(request: HttpRequest) -> Client | PausedClient:
    """Authenticate an MCP client by its bearer token, or raise HttpRefusal.

    The token needs the tools scope. Session cookies are ignored.
    """
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        where = f"{settings.TOOLCRIB_URL}/accounts/tokens/"
        raise HttpRefusal(401, f"Sign in with OAuth, or send a bearer token from {where}.")
    try:
        token = authenticate(secret.strip(), scope=Token.Scope.TOOLS)
    except TokenPaused as error:
        return PausedClient(error.user_id, str(error))
    except TokenRefused as error:
        raise HttpRefusal(401, str(error)) from None
    workspace, narrowed_to = cast(Workspace, token.workspace), None
    workspace.user = token.user
    if (name := request.GET.get("assistant")) is not None:
        named = rights_of(token.user).assistant_named(name)
        narrowed_to = named.pk if named else NO_ASSISTANT
        if workspace.assistant_id not in (None, narrowed_to):
            raise HttpRefusal(403, "This token has its own assistant. Name none in the address.")
    return Client(Origin(workspace, narrowed_to=narrowed_to), lists_all="list" in request.GET)
