"""Signing in through an OpenID Connect provider, which decides who is in the mapped groups.

A person is known by the issuer and its subject id alone, never by name or e-mail address.
"""

import logging
from collections.abc import Callable
from typing import Any, cast

from allauth.account.utils import get_next_redirect_url
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.models import SocialApp, SocialLogin
from django.conf import settings
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from assistant.accounts.claims import account_id, claimed_groups, mapped_names, mentions_groups
from assistant.accounts.users import group_named
from tools.credentials import sign_on
from tools.credentials.grants import Grant
from tools.credentials.provider import ProviderError, metadata
from tools.models import SignOn, User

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
        """Identify the account by its issuer and subject together, before it is looked up."""
        sociallogin.account.uid = account_id(sociallogin.account.uid)
        return super().populate_user(request, sociallogin, data)

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """Update a known user's groups and tokens, and refuse anyone in no admitted group."""
        sociallogin.email_addresses = []  # An address that is already in use is no obstacle.
        said = sociallogin.account.extra_data
        claims = said.get("id_token", {}) | said.get("userinfo", {})
        if mapped_names() and not mentions_groups(claims):
            name = settings.TOOLCRIB_OIDC_GROUPS_CLAIM
            logger.warning(
                "The provider sent no claim %r, only %s", name, ", ".join(sorted(claims))
            )
        try:
            groups = claimed_groups(claims, access_token=sociallogin.token.token)
        except ProviderError as error:
            logger.warning("Could not look up a person's groups. %s", error)
            raise ImmediateHttpResponse(refusal(request, TOO_MANY_GROUPS)) from error
        sociallogin.state["groups"] = groups
        if sociallogin.is_existing:
            _record(sociallogin.user, sociallogin)
        if not is_admitted(groups):
            why = "You are in none of the groups that may use this site. Ask an admin."
            raise ImmediateHttpResponse(refusal(request, why))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: SocialLogin, form: Any = None) -> User:
        user: User = super().save_user(request, sociallogin, form)
        _record(user, sociallogin)
        return user

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        cause = details.get("exception") or request.GET.get("error") or "unknown state"
        raise ImmediateHttpResponse(_failure(request, cause))


def start_sign_in(request: HttpRequest, provider_id: str) -> HttpResponse:
    """Redirect to the identity provider's sign-in page, asking for a refresh token if wanted."""
    try:
        provider = get_adapter().get_provider(request, provider_id)
    except SocialApp.DoesNotExist:
        raise Http404 from None
    scopes, parameters = sign_on.requested_scopes(), {}
    if metadata().is_google and settings.TOOLCRIB_OIDC_REFRESH:
        parameters = {"access_type": "offline", "prompt": "consent"}
    elif "offline_access" in scopes and not metadata().is_entra:
        # The standard requires it. Entra doesn't, and would stop users who may not give consent.
        parameters = {"prompt": "consent"}
    next_url = get_next_redirect_url(request)
    # Always "login": allauth's "connect" would attach the account to whoever is signed in.
    page = provider.redirect(request, "login", next_url, scope=scopes, auth_params=parameters)
    return cast(HttpResponse, page)


def explaining_outages(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Wrap a single sign-on view so that an unreachable provider gives an error page, not a 500."""

    def guarded(request: HttpRequest, **kwargs: str) -> HttpResponse:
        try:
            return view(request, **kwargs)
        except (OSError, ProviderError) as error:  # OSError is the base of `requests`' errors.
            return _failure(request, error)

    return guarded


def is_admitted(groups: list[str]) -> bool:
    """Whether a person in these mapped groups may use the site."""
    return bool(groups or settings.TOOLCRIB_OIDC_ADMIT_ALL)


@transaction.atomic
def follow_provider(*, user: User, groups: list[str]) -> None:
    """Put a user in the groups that the identity provider names, and renew or end their access.

    They leave any other group that single sign-on manages or once gave them. Groups that only
    admins manage are untouched.
    """
    given = [group_named(name) for name in groups]
    decided = {*user.provider_groups.all(), *user.groups.filter(name__in=mapped_names())}
    user.groups.remove(*decided.difference(given))
    user.groups.add(*given)
    user.provider_groups.set(given)
    user.access_until = timezone.now()
    if is_admitted(groups):
        user.access_until += sign_on.access_time()
    else:
        SignOn.objects.filter(user=user).update(problem=SignOn.Problem.NO_GROUP)
    user.save(update_fields=["access_until"])


def refusal(request: HttpRequest, why: str) -> HttpResponse:
    """A 403 page that gives the reason."""
    return render(request, "account/refused.html", {"why": why}, status=403)


@transaction.atomic
def _record(user: User, login: SocialLogin) -> None:
    """Store a single sign-on login's tokens, and update the user's groups and access from it."""
    token, expires = login.token, login.token.expires_at
    grant = Grant.model_construct(
        access_token=token.token,
        refresh_token=token.token_secret,
        expires_in=expires and (expires - timezone.now()).total_seconds(),
    )
    sign_on.record_sign_in(user, grant)
    follow_provider(user=user, groups=login.state["groups"])


def _failure(request: HttpRequest, cause: object) -> HttpResponse:
    logger.warning("Single sign-on failed: %.300r", cause)
    return refusal(request, "The sign-in provider declined, or could not be reached. Try again.")
