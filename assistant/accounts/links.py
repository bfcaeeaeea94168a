"""One-time sign-in links: how a new user gets in, and how a forgotten password is replaced."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Least
from django.utils import timezone

from assistant.accounts.oidc import SINGLE_SIGN_ON_ONLY
from assistant.models import SignInLink
from tools.models import User

# Spelled out, because reversing a URL would make each command import every view.
PATH = "accounts/link/{secret}/"
REPEAT_TIME = timedelta(minutes=1)


def why_no_link(user: User) -> str:
    """Return why this user can't sign in by link, or "" if they can."""
    if not user.is_active:
        return "This account is deactivated."
    return SINGLE_SIGN_ON_ONLY if user.uses_single_sign_on else ""


def create_link(*, user: User, secret: str = "") -> str:
    """Store a sign-in link for the user in place of their last, and return its URL."""
    secret = secret or secrets.token_urlsafe(32)
    expires = timezone.now() + timedelta(hours=settings.TOOLCRIB_SIGN_IN_LINK_HOURS)
    SignInLink.objects.update_or_create(
        user=user, defaults={"digest": SignInLink.digest_of(secret), "expires": expires}
    )
    return address_of(secret)


def address_of(secret: str, *, site: str = "") -> str:
    return f"{site or settings.TOOLCRIB_URL}/{PATH.format(secret=secret)}"


def invite(*, user: User) -> str:
    """Create a one-time sign-in link for the user, and return it in a message to print."""
    life = f"once, within {settings.TOOLCRIB_SIGN_IN_LINK_HOURS:g} hours"
    return f"Sign in as {user} (the link works {life}):\n  {create_link(user=user)}"


def holder_of(secret: str, *, browser: str = "") -> User | None:
    """The active user whom this link would sign in, or None if it no longer works."""
    return User.objects.filter(is_active=True, signinlink__in=_usable(secret, browser)).first()


def use_up(secret: str, *, browser: str) -> bool:
    """Mark a link as used, and return whether it was valid. Only one browser gets True.

    `browser` is a secret from its cookies. That browser alone may use the link for a minute more,
    in case the answer that signs it in is lost.
    """
    link = _usable(secret, browser)
    if not browser:
        return bool(link.delete()[0])
    expires = Least("expires", timezone.now() + REPEAT_TIME)
    return bool(link.update(digest=_digest_for(secret, browser), expires=expires))


def _usable(secret: str, browser: str) -> QuerySet[SignInLink]:
    digests = [SignInLink.digest_of(secret), _digest_for(secret, browser)]
    return SignInLink.objects.filter(digest__in=digests, expires__gt=timezone.now())


def _digest_for(secret: str, browser: str) -> str:
    return SignInLink.digest_of(f"{secret} {browser}")
