import secrets
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from assistant.models import Token
from tools.models import User

PREFIX = "tc_"


def create_token(
    *, user: User, name: str, days: int | None = None, secret: str = ""
) -> tuple[Token, str]:
    """The token and its secret, which can't be read again."""
    secret = secret or PREFIX + secrets.token_urlsafe(32)
    expires = timezone.now() + timedelta(days=days or settings.TOOLCRIB_TOKEN_DAYS)
    token = user.tokens.create(name=name, digest=Token.digest_of(secret), expires=expires)
    return token, secret


def tokens_of(user: User) -> QuerySet[Token]:
    return user.tokens.order_by("-created")


def revoke_token(*, user: User, token_id: int) -> None:
    """Someone else's token and a missing one look the same."""
    get_object_or_404(tokens_of(user), pk=token_id).delete()
