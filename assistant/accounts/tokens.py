import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from oauth2_provider.models import AccessToken

from assistant.models import Token, Turn
from assistant.routines.editing import pause_for_revoked
from assistant.turns.store import request_stop
from tools.calls.outcomes import close_workspace
from tools.models import Channel, User
from tools.permissions import rights_of

PREFIX = "tc_"
_PATHS = {Token.Scope.API: "/api", Token.Scope.TOOLS: "/mcp", Token.Scope.CHAT: "/v1"}


class TokenRefused(Exception):
    """An API token was not accepted. The message is safe to show to whoever sent it."""


class TokenPaused(TokenRefused):
    """The token is valid, but opens nothing until its owner's single sign-on is renewed."""

    def __init__(self, why: str, *, user_id: int) -> None:
        super().__init__(why)
        self.user_id = user_id


def authenticate(secret: str, *, scope: Token.Scope) -> Token:
    """Return the valid token with this secret and scope, or raise TokenRefused.

    The secret may also be an OAuth access token, which stands for its grant.
    """
    tokens, digest = Token.objects.select_related("user", "workspace"), Token.digest_of(secret)
    token = tokens.filter(digest=digest).first()
    if token is None:
        access = AccessToken.objects.filter(token_checksum=digest, expires__gt=timezone.now())
        token = tokens.filter(workspace__in=access.values("refresh_token__token_family")).first()
    if token is None or not is_live(token):
        raise TokenRefused("The token is unknown, revoked or expired.")
    if token.scope != scope:
        raise TokenRefused(
            f"This token opens only {_PATHS[Token.Scope(token.scope)]}. "
            f"For {_PATHS[scope]}, create one with the scope `{scope}`."
        )
    if why := token.user.why_paused:
        raise TokenPaused(why, user_id=token.user_id)
    return token


def is_live(token: Token) -> bool:
    """Whether the token has not expired and its owner is active. It may still be paused."""
    return not token.expired and token.user.is_active


def assistant_id_for(user: User, *, name: str, scope: str) -> int | None:
    """Validate the assistant named for a new token, and return its id, or None if none is named."""
    if not name:
        return None
    if scope != Token.Scope.TOOLS:
        raise ValidationError({"assistant": "Only a token for MCP clients can have an assistant."})
    if assistant := rights_of(user).assistant_named(name):
        return assistant.pk
    raise ValidationError({"assistant": "You have no such assistant."})


@transaction.atomic
def create_token(
    *,
    user: User,
    name: str,
    days: int | None = None,
    secret: str = "",
    scope: str = "",
    assistant_id: int | None = None,
    made_by: Token | None = None,
    granted_to: str = "",
) -> tuple[Token, str]:
    """Create an API token, and return it with its secret, which is stored only as a hash.

    `made_by` is the token that asks for it, and the new one expires no later than that does.
    Raises TokenRefused if `made_by` has just been revoked.
    """
    if made_by and not Token.objects.select_for_update().filter(pk=made_by.pk).first():
        raise TokenRefused("The token is unknown, revoked or expired.")
    secret = secret or PREFIX + secrets.token_urlsafe(32)
    expires = timezone.now() + timedelta(days=days or settings.TOOLCRIB_TOKEN_DAYS)
    if made_by:
        expires = min(expires, made_by.expires)
    workspace = None
    if scope == Token.Scope.TOOLS:
        workspace = user.workspaces.create(
            channel=Channel.MCP, name=name, assistant_id=assistant_id, expires=expires
        )
    token = user.tokens.create(
        name=name,
        digest=Token.digest_of(secret),
        expires=expires,
        scope=scope or Token.Scope.API,
        workspace=workspace,
        made_by=made_by,
        granted_to=granted_to,
    )
    return token, secret


def tokens_of(user: User) -> QuerySet[Token]:
    """Return the user's tokens and OAuth grants, newest first."""
    return user.tokens.select_related("workspace").order_by("-created")


def revoke_token(*, user: User, token_id: int, asking: Token | None = None) -> None:
    """Revoke one of the user's tokens. Someone else's is a 404, like a missing one."""
    revoke([get_object_or_404(tokens_of(user), pk=token_id)], asking=asking)


@transaction.atomic
def revoke(tokens: Iterable[Token], *, asking: Token | None = None) -> None:
    """Delete the tokens and any tokens made with them, and stop their routines, turns and calls.

    `asking` is the token that sent the request. If one of these made it, it is spared and takes its
    maker's place, so that a program can replace its own token.
    """
    family, locked = [], Token.objects.select_for_update()  # So that none makes another meanwhile.
    generation = list(locked.filter(pk__in=[token.pk for token in tokens]))
    while generation:
        family += generation
        generation = list(locked.filter(made_by__in=generation))
        if asking and asking in generation:
            generation.remove(asking)
            Token.objects.filter(pk=asking.pk).update(made_by=family[0].made_by_id)
    pause_for_revoked(family)
    for token in dict.fromkeys(family):
        if token.workspace_id:
            close_workspace(token.workspace_id, why="The client's token was revoked.")
        request_stop(Turn.objects.filter(token_id=token.pk))
        Token.objects.filter(pk=token.pk).delete()
