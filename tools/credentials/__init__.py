"""Credentials for sources: stored encrypted, and opened only to be sent where they belong."""

import logging

from tools import db
from tools.credentials import personal
from tools.credentials.auth import (
    AccessToken,
    Auth,
    bare,
    basic,
    not_connected,
    secrets_among,
)
from tools.credentials.recognition import split_keys
from tools.credentials.shared import origin, read_secrets
from tools.errors import SourceError
from tools.models import Credential, Source, User
from tools.preloading import preload

__all__ = ["Auth", "auth_for", "origin"]

logger = logging.getLogger(__name__)

Kind = Credential.Kind


async def auth_for(source: Source, user: User | None) -> Auth:
    """The headers, query keys or variables that authenticate a request to the source.

    Send them only to the origin of `source.url`. Pass no user to list the source's tools.
    """
    credential = await _credential_of(source)
    in_url = tuple(split_keys(source.url)[1].values())  # Until a new source is saved.
    if credential is None:
        return Auth(secrets=in_url)
    stored = read_secrets(credential)
    lacks_secret = not stored.secret and credential.kind not in (Kind.NONE, *Credential.PERSONAL)
    if lacks_secret or stored.token_audience != credential.token_audience:
        raise SourceError(f"Not run: an admin must enter the credential of {source} again.")
    pairs = dict(stored.extras)
    token = await _token(credential, stored.secret, user)
    if token.value:
        name, prefix = credential.carrier, _prefix(credential)
        value = prefix + bare(token.value) if prefix else token.value
        pairs = {key: pairs[key] for key in pairs if key.lower() != name.lower()} | {name: value}
    secrets = (stored.secret, bare(token.value), *secrets_among(pairs), *in_url)
    query = {name: value for name, value in pairs.items() if name.startswith("?")}
    return Auth(
        headers={n: v for n, v in pairs.items() if n not in query} if source.url else {},
        query=query,
        environment={} if source.url else pairs,
        secrets=tuple(filter(None, secrets)),
        identity=(credential.kind, credential.name, credential.scopes, credential.sealed),
        account=token.account,
        connect_url=personal.connect_url(source) if credential.kind in Credential.PERSONAL else "",
        discard_token=token.discard,
    )


async def _credential_of(source: Source) -> Credential | None:
    """The source's credential, from Django's cache on the source or else the database."""
    if source.pk is None or "credential" in source._state.fields_cache:
        return getattr(source, "credential", None)
    return await db.run(lambda: getattr(source, "credential", None))


def _prefix(credential: Credential) -> str:
    """The scheme that precedes the token in its header, such as "Bearer "."""
    if credential.kind in Credential.NAMED and credential.name:
        return ""
    return "Basic " if credential.kind == Kind.BASIC else "Bearer "


async def _token(credential: Credential, secret: str, user: User | None) -> AccessToken:
    """The value to send for this kind of credential, fetched first if it has to be."""
    match credential.kind:
        case Kind.BASIC:
            return AccessToken(basic(credential.name, secret))
        case Kind.CLIENT:
            await preload("tools.credentials.client_tokens")
            from tools.credentials.client_tokens import client_token

            return await client_token(credential, secret)
        case kind if kind in Credential.PERSONAL and user is None:
            return await _an_admins_token(credential)
        case kind if kind in Credential.PERSONAL and user:
            if token := await _own_token(credential, user):
                return token
            source = credential.source
            why = f"{source.name} needs this user's own account, which is not connected"
            raise not_connected(why, personal.connect_url(source))
    return AccessToken(secret)


async def _own_token(credential: Credential, user: User) -> AccessToken | None:
    """The user's own token for the source, or None if they have not connected their account."""
    if credential.kind == Kind.USER_TOKEN:
        return await db.run(personal.pasted_token, credential, user)
    if credential.kind == Kind.USER_SSO:
        await preload("tools.credentials.exchange")
        from tools.credentials.exchange import exchanged_token

        return await exchanged_token(credential, user)
    await preload("tools.credentials.oauth")
    from tools.credentials import oauth

    return await oauth.access_token(credential, user)


async def _an_admins_token(credential: Credential) -> AccessToken:
    """Return a connected admin's token, for listing the source's tools, or an empty token.

    The oldest account with a working token is used.
    """
    for admin in await db.run(personal.connected_admins, credential):
        try:
            if token := await _own_token(credential, admin):
                return token
        except SourceError as error:
            if credential.kind != Kind.USER_SSO:
                raise
            # No admin chose to connect, so this one may simply have no access to the service.
            logger.warning("Tools are not listed as user %s. %s", admin.pk, error)
    return AccessToken("")
