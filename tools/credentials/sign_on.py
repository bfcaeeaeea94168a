"""Keeping a user's tokens from single sign-on, and refreshing them.

A provider may replace the refresh token at each use, and end the sign-in if an old one is sent
again. So a refresh locks the user's row until the new token is stored.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from tools.credentials import provider
from tools.credentials.grants import Grant
from tools.credentials.provider import ProviderDown, ProviderError
from tools.credentials.vault import UnusableSecret, seal, unseal
from tools.encryption import check_keys
from tools.errors import SourceError
from tools.models import SignOn, User

logger = logging.getLogger(__name__)

Problem = SignOn.Problem
# Any other error, such as invalid_client, is about this site and not about the user.
REFUSALS = ("invalid_grant", "interaction_required")


class SignInNeeded(SourceError):
    """There is no refresh token that the provider accepts, so the user must sign in again."""


@dataclass(frozen=True, repr=False)
class _Tokens:
    refresh: str = ""
    access: str = ""
    good_until: float = 0  # Of the access token, in seconds since 1970.


def access_time() -> timedelta:
    """How long a user keeps access after the identity provider last confirmed their account."""
    return timedelta(hours=settings.TOOLCRIB_OIDC_ACCESS_HOURS)


def check_interval() -> timedelta:
    """The time between checks of an account. Several can fail before its access lapses."""
    return min(timedelta(hours=1), access_time() / 4)


@transaction.atomic
def record_sign_in(user: User, grant: Grant) -> None:
    """Store the tokens of a sign-in, and schedule a check if there is a refresh token."""
    now = timezone.now()
    row, _ = SignOn.objects.select_for_update().get_or_create(
        user=user, defaults={"signed_in": now}
    )
    earlier = ""
    with suppress(UnusableSecret):
        earlier = _open(row).refresh  # Some providers give one only at the first sign-in.
    refresh_token = (grant.refresh_token or earlier) if settings.TOOLCRIB_OIDC_REFRESH else ""
    try:
        _store(row, _Tokens(refresh_token, grant.access_token, _good_until(grant)))
    except UnusableSecret as error:  # Signing in must work, not least for the admin who mends it.
        logger.warning("The tokens of user %s were not stored. %s", user.pk, error)
        refresh_token = ""
    if settings.TOOLCRIB_OIDC_REFRESH and not refresh_token:
        logger.warning("User %s has no refresh token, so their access will lapse", user.pk)
    row.signed_in = now
    row.check_at = now + check_interval() if refresh_token else None
    row.problem = "" if refresh_token else Problem.NO_TOKEN
    row.save()


def require_tokens(user_id: int) -> None:
    """Raise SignInNeeded unless single sign-on is set up, and tokens are stored for the user."""
    stored = SignOn.objects.filter(user=user_id).exclude(sealed="")
    if not (settings.TOOLCRIB_OIDC_ISSUER and stored.exists()):
        raise SignInNeeded("No token was kept from a sign-in.")


def refresh(user_id: int) -> Grant:
    """Refresh the user's tokens at the identity provider. Raises SourceError if that fails."""
    with _locked(user_id) as row:
        return _refresh(row)


def access_token(user_id: int, *, rejected: str = "") -> str:
    """The user's access token, refreshed first if it has expired or is the `rejected` one."""
    with _locked(user_id) as row:
        held = _open(row)
        is_due = held.refresh and held.good_until <= time.time()
        return (
            _refresh(row).access_token if is_due or held.access in ("", rejected) else held.access
        )


def token_with_scope(user_id: int, scope: str) -> str:
    """Use the user's refresh token to get an access token for another scope.

    A refusal may concern only that scope, so the stored tokens are kept.
    """
    with _locked(user_id) as row:
        return _redeem(row, scope=scope).access_token


def requested_scopes() -> list[str]:
    """The configured scopes, and offline_access if a refresh token is wanted and it is offered."""
    scopes = list(settings.TOOLCRIB_OIDC_SCOPES)
    is_offered = "offline_access" in provider.metadata().scopes_supported
    if is_offered and settings.TOOLCRIB_OIDC_REFRESH and "offline_access" not in scopes:
        scopes.append("offline_access")
    return scopes


def _refresh(row: SignOn) -> Grant:
    """Refresh the tokens on a locked row, or delete them if the identity provider refuses."""
    # Entra requires the scopes again. Others refuse any that they did not grant at first.
    scope = " ".join(requested_scopes()) if provider.metadata().is_entra else ""
    try:
        grant = _redeem(row, scope=scope)
    except ProviderError as error:
        if error.code not in REFUSALS:
            raise
        _give_up(row)
        raise SignInNeeded(row.get_problem_display()) from None
    _store(row, _Tokens(_open(row).refresh, grant.access_token, _good_until(grant)))
    return grant


def _redeem(row: SignOn, *, scope: str) -> Grant:
    """Trade the row's refresh token for new tokens, and keep any new refresh token on the row."""
    held = _open(row)
    if not (held.refresh and settings.TOOLCRIB_OIDC_REFRESH):
        row.sealed, row.check_at = "", None  # The access token is spent, and can't be replaced.
        raise SignInNeeded(row.get_problem_display() or Problem.NO_TOKEN.label)
    check_keys()  # Now, because a replacement that can't be stored is lost.
    form = {"grant_type": "refresh_token", "refresh_token": held.refresh, "scope": scope}
    try:
        grant = provider.request_token(**form)
    except ProviderDown:
        # Only the answer may have been lost, and some providers accept a repeat that comes at once.
        row.problem = Problem.UNREACHABLE
        grant = provider.request_token(**form)
    if row.problem == Problem.UNREACHABLE:
        row.problem = ""
    _store(row, _Tokens(grant.refresh_token or held.refresh, held.access, held.good_until))
    return grant


def _give_up(row: SignOn) -> None:
    """Delete tokens that the identity provider refused, and shorten the user's access.

    Access is cut back only to what their last sign-in gave, since a refusal can also mean that the
    token expired. After a request that got no answer, it may only mean that the token was replaced,
    so access is left to run out.
    """
    row.problem = Problem.LOST if row.problem == Problem.UNREACHABLE else Problem.REFUSED
    row.sealed, row.check_at = "", None
    if row.problem == Problem.REFUSED:
        until = row.signed_in + access_time()
        User.objects.filter(pk=row.user_id, access_until__gt=until).update(access_until=until)


@contextmanager
def _locked(user_id: int) -> Iterator[SignOn]:
    """Lock the user's row for the block and then save it, also if the block raises SourceError."""
    with transaction.atomic():
        if (row := SignOn.objects.select_for_update().filter(user=user_id).first()) is None:
            raise SignInNeeded("No token was kept from the last sign-in.")
        try:
            yield row
            return
        except SourceError as error:
            failure = error
        finally:
            row.save()
    raise failure


def _good_until(grant: Grant) -> float:
    return time.time() + grant.usable_seconds(default=0)


def _open(row: SignOn) -> _Tokens:
    return _Tokens(**unseal(row.sealed, audience=_audience(row))) if row.sealed else _Tokens()


def _store(row: SignOn, tokens: _Tokens) -> None:
    row.sealed = seal(asdict(tokens), audience=_audience(row))


def _audience(row: SignOn) -> str:
    """The label that a user's sign-on tokens are encrypted with: the issuer and the user's id.

    So a new issuer is never sent the tokens of the old one.
    """
    return f"sign-on {settings.TOOLCRIB_OIDC_ISSUER} {row.user_id}"
