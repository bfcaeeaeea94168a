"""Signing in through an OpenID Connect provider, which decides who is in the mapped groups.

A person is known by the issuer and its subject id alone, never by name or e-mail address.
"""

import hashlib
import logging
from collections.abc import Callable
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from assistant.accounts.users import group_named
from tools.models import User

logger = logging.getLogger(__name__)

SINGLE_SIGN_ON_ONLY = "This account signs in through single sign-on."


class ProviderAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        return True  # For those whom pre_social_login let through.

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: Any) -> Any:
        """Runs before the account is looked up. Another issuer's "17" is another person."""
        subject = f"{settings.TOOLCRIB_OIDC_ISSUER} {sociallogin.account.uid}"
        sociallogin.account.uid = hashlib.sha256(subject.encode()).hexdigest()
        return super().populate_user(request, sociallogin, data)

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        sociallogin.state["process"] = "login"  # Never attach it to whoever is signed in.
        sociallogin.email_addresses = []  # An address that is already in use is no obstacle.
        if sociallogin.is_existing:
            follow_groups(user=sociallogin.user, account=sociallogin.account)
        if not (settings.TOOLCRIB_OIDC_ADMIT_ALL or claimed_groups(sociallogin.account)):
            why = "You are in none of the groups that may use this site. Ask an admin."
            raise ImmediateHttpResponse(refusal(request, why))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: SocialLogin, form: Any = None) -> User:
        user: User = super().save_user(request, sociallogin, form)
        follow_groups(user=user, account=sociallogin.account)
        return user

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        cause = details.get("exception") or request.GET.get("error") or "unknown state"
        raise ImmediateHttpResponse(_failure(request, cause))


def explaining_outages(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """allauth lets an error escape when it can't fetch the provider's configuration."""

    def guarded(request: HttpRequest, **kwargs: str) -> HttpResponse:
        try:
            return view(request, **kwargs)
        except OSError as error:  # The base of every error of `requests`.
            return _failure(request, error)

    return guarded


def belongs_to_provider(user: User) -> bool:
    """Such a user has no local way in, which would outlast their removal at the provider."""
    return bool(settings.TOOLCRIB_OIDC_ISSUER and SocialAccount.objects.filter(user=user).exists())


def follow_groups(*, user: User, account: SocialAccount) -> None:
    """Join and leave the mapped groups as the provider says. Other groups are the admins'."""
    claimed = claimed_groups(account)
    left = {ours for _, ours in _mapping()} - claimed
    user.groups.remove(*user.groups.filter(name__in=left))
    user.groups.add(*map(group_named, claimed))


def claimed_groups(account: SocialAccount) -> set[str]:
    """Our names for the mapped groups that the provider has just said this person is in."""
    claims = account.extra_data.get("id_token", {}) | account.extra_data.get("userinfo", {})
    claim = claims.get(settings.TOOLCRIB_OIDC_GROUPS_CLAIM)
    named = claim if isinstance(claim, list) else [claim]
    return {ours for theirs, ours in _mapping() if theirs in named}


def refusal(request: HttpRequest, why: str) -> HttpResponse:
    return render(request, "account/refused.html", {"why": why}, status=403)


def _failure(request: HttpRequest, cause: object) -> HttpResponse:
    logger.warning("Single sign-on failed: %.300r", cause)
    return refusal(request, "The sign-in provider declined, or could not be reached. Try again.")


def _mapping() -> list[tuple[str, str]]:
    pairs = (entry.rpartition("=") for entry in settings.TOOLCRIB_OIDC_GROUPS)
    return [((theirs or ours).strip(), ours.strip()) for theirs, _, ours in pairs]
