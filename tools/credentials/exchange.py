"""Exchanging a user's single sign-on token for one that is meant for a single service.

The sign-on token is sent only to the provider that issued it.
"""

import logging
from dataclasses import replace
from functools import partial

from django.conf import settings
from django.db import connection

from tools import db
from tools.credentials import provider, sign_on
from tools.credentials.auth import AccessToken, not_connected
from tools.credentials.grants import Grant
from tools.credentials.personal import connect_url
from tools.credentials.provider import ProviderError
from tools.credentials.token_cache import TokenCache
from tools.errors import SourceError
from tools.models import Credential, User

logger = logging.getLogger(__name__)

ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
# The first is RFC 8693's code for a subject token that is not accepted. Providers use all three.
BAD_SUBJECT_TOKEN = ("invalid_request", "invalid_grant", "invalid_token")

_cache = TokenCache(default_seconds=300)
# Apart from the threads and connections that turns need, since these wait on the provider.
_threads = db.Threads("exchange", 8, per_user=2, pooled=False)


async def exchanged_token(credential: Credential, user: User) -> AccessToken:
    """Exchange the user's single sign-on token for one that the source accepts, and cache it.

    Raises SourceError if none is issued.
    """
    source = credential.source
    asked = (user.pk, credential.name, credential.scopes)
    fetch = partial(_threads.run, partial(_exchange, *asked))
    try:
        token = await _cache.get((settings.TOOLCRIB_OIDC_ISSUER, *asked), fetch)
    except sign_on.SignInNeeded:
        if not await db.run(lambda: user.uses_single_sign_on):
            raise SourceError(
                f"Not run: {source.name} acts as the user through single sign-on, and this is a "
                "local account. They can use it from an account that has single sign-on."
            ) from None
        why = f"{source.name} needs this user to sign in again through single sign-on"
        raise not_connected(why, connect_url(source)) from None
    except SourceError as error:
        raise SourceError(f"Not run: no token for {source.name} was issued. {error}") from None
    return replace(token, account=user.pk)


def _exchange(user_id: int, audience: str, scopes: str) -> Grant:
    """Get a token for the audience. If the sign-on token is rejected, refresh it and retry."""
    try:
        sign_on.require_tokens(user_id)
        if provider.metadata().is_entra:
            return _on_behalf_of(user_id, audience, scopes)
        subject = sign_on.access_token(user_id)
        try:
            return _token_exchange(subject, audience, scopes)
        except ProviderError as error:
            if error.code not in BAD_SUBJECT_TOKEN:
                raise
            logger.info("Refreshing the sign-on token of user %s. %s", user_id, error)
        return _token_exchange(sign_on.access_token(user_id, rejected=subject), audience, scopes)
    finally:
        connection.close()


def _token_exchange(subject: str, audience: str, scopes: str) -> Grant:
    """Trade the `subject` token for one with this audience, as RFC 8693 describes."""
    grant = provider.request_token(
        grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
        subject_token=subject,
        subject_token_type=ACCESS_TOKEN,
        requested_token_type=ACCESS_TOKEN,
        audience=audience,
        scope=scopes,
    )
    return _checked(grant, subject)


def _on_behalf_of(user_id: int, audience: str, scopes: str) -> Grant:
    """Get a token for the audience through Entra's on-behalf-of flow."""
    # It accepts only a token whose audience is this site. The one from signing in is for Graph.
    subject = sign_on.token_with_scope(user_id, f"{settings.TOOLCRIB_OIDC_CLIENT_ID}/.default")
    # Entra names the service in each scope, and takes one without a service to mean Graph.
    prefix = f"{audience}/"
    names = [prefix + scope.removeprefix(prefix) for scope in scopes.split() or [".default"]]
    grant = provider.request_token(
        grant_type="urn:ietf:params:oauth:grant-type:jwt-bearer",
        requested_token_use="on_behalf_of",
        assertion=subject,
        scope=" ".join(names),
    )
    return _checked(grant, subject)


def _checked(grant: Grant, subject: str) -> Grant:
    """Return the grant if it holds a new bearer token, or raise ProviderError."""
    if grant.access_token == subject:
        raise ProviderError("returned the sign-on token itself, which no service is sent")
    if (grant.token_type or "bearer").lower() != "bearer":
        raise ProviderError("issued something other than a bearer token")
    return grant
