"""Signing in through an OpenID Connect provider, which decides who is in the mapped groups.

A person is known by the issuer and its subject id alone, never by name or e-mail address.
"""

import hashlib
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from assistant.accounts.claims import claimed_groups, mapped_names
from assistant.accounts.users import group_named
from tools.models import User

logger = logging.getLogger(__name__)

SINGLE_SIGN_ON_ONLY = "This account signs in through single sign-on."
TOO_MANY_GROUPS = (
    "You are in too many groups for the sign-in provider to list, and looking them up failed. "
    "Try again, or ask an admin to have it send only the groups that are assigned to this site."
)


class ProviderAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        return True  # For those whom pre_social_login let through.

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: Any) -> Any:
        """Identify the account by its issuer and subject together, before it is looked up.

        Two issuers may give the same subject to different people.
        """
        subject = f"{settings.TOOLCRIB_OIDC_ISSUER} {sociallogin.account.uid}"
        sociallogin.account.uid = hashlib.sha256(subject.encode()).hexdigest()
        return super().populate_user(request, sociallogin, data)

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        sociallogin.state["process"] = "login"  # Never attach it to whoever is signed in.
        sociallogin.email_addresses = []  # An address that is already in use is no obstacle.
        try:
            groups = sociallogin.state["groups"] = sorted(claimed_groups(request, sociallogin))
        except OSError as error:
            logger.warning("Could not look up a person's groups: %.300r", error)
            raise ImmediateHttpResponse(refusal(request, TOO_MANY_GROUPS)) from error
        if sociallogin.is_existing:
            follow_provider(user=sociallogin.user, groups=groups)
        if not is_admitted(groups):
            why = "You are in none of the groups that may use this site. Ask an admin."
            raise ImmediateHttpResponse(refusal(request, why))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: SocialLogin, form: Any = None) -> User:
        user: User = super().save_user(request, sociallogin, form)
        follow_provider(user=user, groups=sociallogin.state["groups"])
        return user

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        cause = details.get("exception") or request.GET.get("error") or "unknown state"
        raise ImmediateHttpResponse(_failure(request, cause))


def explaining_outages(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Wrap a single sign-on view so that an unreachable provider gives an error page, not a 500."""

    def guarded(request: HttpRequest, **kwargs: str) -> HttpResponse:
        try:
            return view(request, **kwargs)
        except OSError as error:  # The base of every error of `requests`.
            return _failure(request, error)

    return guarded


def belongs_to_provider(user: User) -> bool:
    """Whether the user signs in through the provider, and so may have no password or link."""
    return bool(settings.TOOLCRIB_OIDC_ISSUER and SocialAccount.objects.filter(user=user).exists())


def is_admitted(groups: list[str]) -> bool:
    return bool(groups or settings.TOOLCRIB_OIDC_ADMIT_ALL)


@transaction.atomic
def follow_provider(*, user: User, groups: list[str]) -> None:
    """Put a user in the mapped groups that the provider names, and renew or end their access.

    They leave the other mapped groups, and any that an earlier mapping gave. The rest are admins'.
    """
    given = [group_named(name) for name in groups]
    decided = {*user.provider_groups.all(), *user.groups.filter(name__in=mapped_names())}
    user.groups.remove(*decided.difference(given))
    user.groups.add(*given)
    user.provider_groups.set(given)
    hours = settings.TOOLCRIB_OIDC_ACCESS_HOURS if is_admitted(groups) else 0
    user.access_until = timezone.now() + timedelta(hours=hours)
    user.save(update_fields=["access_until"])


def refusal(request: HttpRequest, why: str) -> HttpResponse:
    return render(request, "account/refused.html", {"why": why}, status=403)


def _failure(request: HttpRequest, cause: object) -> HttpResponse:
    logger.warning("Single sign-on failed: %.300r", cause)
    return refusal(request, "The sign-in provider declined, or could not be reached. Try again.")
