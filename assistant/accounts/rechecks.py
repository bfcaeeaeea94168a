"""Asks the provider about each single sign-on account in the background, with its refresh token.

Only a confirmation extends access, so whatever fails here, a leaver's access runs out.
"""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone
from pydantic import RootModel

from assistant.accounts.claims import Claims, account_id, claimed_groups, mentions_groups
from assistant.accounts.oidc import follow_provider
from tools.credentials import provider, sign_on
from tools.credentials.grants import Grant
from tools.credentials.provider import ProviderDown, ProviderError
from tools.db import advisory_lock, leave_pool
from tools.errors import SourceError
from tools.models import SignOn

logger = logging.getLogger(__name__)

Problem = SignOn.Problem
AT_ONCE = 8
RUN_SECONDS = 8  # A backlog takes several runs, so that other tasks get a turn.
_ONE_AT_A_TIME = 0x7369676E6F6E


def check_due() -> None:
    """Ask the identity provider about each user due a recheck, and update their groups and access.

    The most overdue go first. It stops after `RUN_SECONDS`, or when the identity provider is down.
    """
    if not (settings.TOOLCRIB_OIDC_ISSUER and settings.TOOLCRIB_OIDC_REFRESH):
        return
    due = SignOn.objects.filter(check_at__lte=timezone.now(), user__is_active=True)
    deadline = time.monotonic() + RUN_SECONDS
    with (
        advisory_lock(_ONE_AT_A_TIME, wait=False) as is_held,
        ThreadPoolExecutor(AT_ONCE, "recheck", leave_pool) as threads,
    ):
        while is_held and time.monotonic() < deadline:
            batch = list(due.order_by("check_at")[:AT_ONCE])
            # Set first, so that an account whose check fails in any way holds up no others.
            retry_at = timezone.now() + sign_on.check_interval() / 12
            due.filter(pk__in=[row.pk for row in batch]).update(check_at=retry_at)
            if not any(list(threads.map(_check, batch))):
                return


def _check(row: SignOn) -> bool:
    """Recheck one user's groups and access. Return False if the identity provider is down."""
    # A sign-in or a refusal that comes meanwhile is newer than what this learns.
    unchanged = SignOn.objects.filter(pk=row.pk, signed_in=row.signed_in).exclude(check_at=None)
    try:
        groups = _present_groups(row.user_id, sign_on.refresh(row.user_id))
        with transaction.atomic():
            if unchanged.update(check_at=timezone.now() + sign_on.check_interval(), problem=""):
                follow_provider(user=row.user, groups=groups)
    except SourceError as error:
        logger.warning("The account of user %s was not confirmed. %s", row.user_id, error)
        is_down = isinstance(error, ProviderDown)
        unchanged.update(problem=Problem.UNREACHABLE if is_down else Problem.UNCONFIRMED)
        return not is_down
    finally:
        connection.close()
    return True


def _present_groups(user_id: int, grant: Grant) -> list[str]:
    """Fetch the user's current mapped groups, from the grant's ID token and userinfo endpoint."""
    headers = {"Authorization": f"Bearer {grant.access_token}"}
    address = provider.metadata().userinfo_endpoint
    userinfo = provider.fetch(RootModel[Claims], "GET", address, headers=headers).root
    claims = (_id_claims(grant.id_token) if grant.id_token else {}) | userinfo
    account = SocialAccount.objects.filter(user=user_id, uid=account_id(claims.get("sub"))).first()
    if account is None:
        raise ProviderError("answered about another account")
    # A refresh need not bring an ID token. If the groups come only in that, they are unknown.
    at_sign_in = account.extra_data.get("id_token", {})
    if not grant.id_token and not mentions_groups(claims) and mentions_groups(at_sign_in):
        raise ProviderError("sent no groups. Have it add them to its userinfo")
    return claimed_groups(claims, access_token=grant.access_token)


def _id_claims(id_token: str) -> Claims:
    """Decode an ID token. Straight from the token endpoint, its signature needs no check."""
    checks = {"verify_signature": False, "verify_iss": True, "verify_aud": True, "verify_exp": True}
    try:
        return jwt.decode(
            id_token,
            options=checks,  # type: ignore[arg-type]
            issuer=provider.metadata().issuer,
            audience=settings.TOOLCRIB_OIDC_CLIENT_ID,
        )
    except jwt.PyJWTError as error:
        raise ProviderError(f"sent an invalid ID token ({type(error).__name__})") from None
