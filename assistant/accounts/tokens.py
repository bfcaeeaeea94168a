import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from assistant.models import Token
from tools.calls.dispatch import withdraw
from tools.models import Call, User
from tools.permissions import rights_of

PREFIX = "tc_"
_WRONG_SCOPE = {
    Token.Scope.API: "This token is for MCP clients, and opens only /mcp.",
    Token.Scope.TOOLS: "This token is for the API. Create one for MCP clients (scope `tools`).",
}


class TokenRefused(Exception):
    """An API token was not accepted. The message is safe to show to whoever sent it."""


def authenticate(secret: str, *, scope: Token.Scope) -> Token:
    """Return the valid token with this secret and scope, or raise TokenRefused."""
    token = Token.objects.select_related("user").filter(digest=Token.digest_of(secret)).first()
    if token is None or token.expired or not token.user.is_active:
        raise TokenRefused("The token is unknown, revoked or expired.")
    if token.scope != scope:
        raise TokenRefused(_WRONG_SCOPE[scope])
    if token.user.access_has_lapsed:
        raise TokenRefused(
            "The token is paused until its owner next signs in through single sign-on."
        )
    return token


def assistant_id_for(user: User, *, name: str, scope: str) -> int | None:
    """Validate the assistant named for a new token, and return its id, or None if none is named."""
    if not name:
        return None
    if scope != Token.Scope.TOOLS:
        raise ValidationError({"assistant": "Only a token for MCP clients can have an assistant."})
    if assistant := rights_of(user).assistant_named(name):
        return assistant.pk
    raise ValidationError({"assistant": "You have no such assistant."})


def create_token(
    *,
    user: User,
    name: str,
    days: int | None = None,
    secret: str = "",
    scope: str = "",
    assistant_id: int | None = None,
) -> tuple[Token, str]:
    """Create an API token, and return it with its secret, which is stored only as a hash."""
    secret = secret or PREFIX + secrets.token_urlsafe(32)
    expires = timezone.now() + timedelta(days=days or settings.TOOLCRIB_TOKEN_DAYS)
    token = user.tokens.create(
        name=name,
        digest=Token.digest_of(secret),
        expires=expires,
        scope=scope or Token.Scope.API,
        assistant_id=assistant_id,
    )
    return token, secret


def tokens_of(user: User) -> QuerySet[Token]:
    return user.tokens.order_by("-created")


def revoke_token(*, user: User, token_id: int) -> None:
    """Revoke one of the user's tokens. Someone else's is a 404, like a missing one."""
    revoke([get_object_or_404(tokens_of(user), pk=token_id)])


@transaction.atomic
def revoke(tokens: Iterable[Token]) -> None:
    """Delete the tokens, and withdraw what their clients asked for: they may have leaked."""
    ids = [token.pk for token in tokens]
    Token.objects.filter(pk__in=ids).delete()
    withdraw(Call.objects.filter(token_id__in=ids), why="The client's token was revoked.")
