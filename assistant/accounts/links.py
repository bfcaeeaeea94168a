"""One-time sign-in links: how a new user gets in, and how a forgotten password is replaced."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from assistant.models import SignInLink
from tools.models import User

# Spelled out, because reversing a URL would make each command import every view.
PATH = "accounts/link/{secret}/"


def create_link(*, user: User, site: str = "") -> str:
    secret = secrets.token_urlsafe(32)
    expires = timezone.now() + timedelta(hours=settings.TOOLCRIB_SIGN_IN_LINK_HOURS)
    SignInLink.objects.update_or_create(
        user=user, defaults={"digest": SignInLink.digest_of(secret), "expires": expires}
    )
    return f"{site or settings.TOOLCRIB_URL}/{PATH.format(secret=secret)}"


def invite(*, user: User) -> str:
    """A fresh link, with the words to print beside it."""
    life = f"once, within {settings.TOOLCRIB_SIGN_IN_LINK_HOURS:g} hours"
    return f"Sign in as {user} (the link works {life}):\n  {create_link(user=user)}"


def holder_of(secret: str) -> User | None:
    return User.objects.filter(is_active=True, signinlink__in=_unexpired(secret)).first()


def use_up(secret: str) -> bool:
    """True for only one of any requests that race with the same link."""
    deleted, _ = _unexpired(secret).delete()
    return bool(deleted)


def _unexpired(secret: str) -> QuerySet[SignInLink]:
    digest = SignInLink.digest_of(secret)
    return SignInLink.objects.filter(digest=digest, expires__gt=timezone.now())
