"""Users' OAuth sign-in to MCP servers, through the SDK, with its state stored encrypted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from uuid import uuid4

import httpx2
from django.conf import settings
from mcp.client import oauth

from tools import db
from tools.credentials.auth import AccessToken
from tools.credentials.personal import PersonalSecrets, client_document_url
from tools.credentials.shared import read_secrets
from tools.errors import SourceError
from tools.models import Credential, PersonalSecret, User
from tools.proxies import direct_mounts

TOKEN_SECONDS = 15  # Well within a call's usual timeout, so that the cause can be named.

_tls = httpx2.create_ssl_context()  # Slow to make, so made once, with the import.
_rejected: dict[tuple[int, int], str] = {}


class _Store:
    """Keeps the SDK's OAuth state among a user's encrypted secrets, for all workers."""

    def __init__(self, stored: PersonalSecrets) -> None:
        self._stored = stored

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await db.run(self._stored.get, str(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await db.run(self._stored.swap, str(key), expected, value, ttl)


async def access_token(credential: Credential, user: User) -> AccessToken | None:
    """The user's access token, refreshed if it has expired. None if they must sign in."""
    key = (credential.pk, user.pk)
    # Kept until it is replaced, or a call beside this one would be handed the same token again.
    rejected = _rejected.get(key)
    with _explained():
        try:
            value = await _account(credential, user).get_access_token(rejected_token=rejected)
        except oauth.AuthorizationRequiredError:
            return None
    if _rejected.get(key) == rejected:
        _rejected.pop(key, None)
    signed_in = await db.run(PersonalSecrets(credential, user).get, PersonalSecret.SIGN_IN)
    return AccessToken(value, partial(_rejected.update, {key: value}), account=(user.pk, signed_in))


async def is_signed_in(credential: Credential, user: User) -> bool:
    """Whether OAuth tokens for the MCP server are stored for the user. The server is not asked."""
    with _explained():
        return (await _account(credential, user).status()).state == "authorized"


async def start(credential: Credential, user: User, *, callback: str, browser: str) -> str:
    """Begin a sign-in, and return the authorization URL to send the user to.

    `callback` holds "{issuer_hash}". Only the session `browser` can finish the sign-in.
    """
    with _explained():
        if not settings.TOOLCRIB_MCP_CLIENT_DOCUMENT:
            # The service has to fetch our document, which it can't from a private network.
            with suppress(oauth.PreRegistrationRequiredError):
                account = _account(credential, user, callback, document=False)
                return (await account.start_authorization(session_id=browser)).url
        account = _account(credential, user, callback)
        return (await account.start_authorization(session_id=browser)).url


async def finish(credential: Credential, user: User, *, url: str, browser: str) -> None:
    """Complete a sign-in, from the `url` that the authorization server redirected to."""
    with _explained():
        app = _app(credential, user)
        await app.finish_authorization(url, user_id=str(user.pk), session_id=browser)
    stored = PersonalSecrets(credential, user)
    await db.run(
        lambda: stored.swap(PersonalSecret.SIGN_IN, stored.get(PersonalSecret.SIGN_IN), uuid4().hex)
    )


async def revoke(credential: Credential, user: User) -> bool:
    """Delete the user's tokens, and return whether the server revoked them too."""
    with _explained():
        return await _account(credential, user).delete_tokens()


def _account(
    credential: Credential, user: User, callback: str | None = None, *, document: bool = True
) -> oauth.UserAuth:
    app = _app(credential, user, callback, document=document)
    return app.auth(credential.source.url, user_id=str(user.pk))


def _app(
    credential: Credential, user: User, callback: str | None = None, *, document: bool = True
) -> oauth.OAuthApp:
    """Build the MCP SDK's OAuth client for a user and a source.

    With `document`, it may identify itself by Toolcrib's client-id metadata document.
    """
    client = None
    if credential.name:
        client = oauth.RegisteredClient(
            issuer=credential.oauth_url,
            client_id=credential.name,
            client_secret=read_secrets(credential).secret or None,
        )
    scopes = credential.scopes.split() or None
    server = oauth.ServerSettings(client=client, scopes=scopes, token_timeout=TOKEN_SECONDS)
    return oauth.OAuthApp(
        "Toolcrib",
        store=_Store(PersonalSecrets(credential, user)),
        redirect_uri=callback,
        client_metadata_url=client_document_url(credential.source_id) if document else None,
        server_settings={credential.source.url: server},
        http_client_factory=lambda: httpx2.AsyncClient(verify=_tls, mounts=direct_mounts()),
    )


@contextmanager
def _explained() -> Iterator[None]:
    """Turn the SDK's errors into `SourceError`s, without their advice for programmers."""
    try:
        yield
    except oauth.PreRegistrationRequiredError as error:
        raise SourceError(
            f"An admin must register Toolcrib as a client of {error.issuer}, with the redirect "
            f"URI {error.redirect_uri}, and enter that client in the source's credential."
        ) from None
    except oauth.OAuthError as error:
        cause = _PLAINER.get(error.reason) or str(error).partition(". ")[0]
        raise SourceError(f"Sign-in failed. {cause}.") from None


_PLAINER = {
    "access_denied": "Access was declined",
    "insecure_server_url": "Both Toolcrib and the service must be on HTTPS, or on this machine",
}
