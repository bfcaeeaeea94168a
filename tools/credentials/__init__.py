"""Credentials for sources: stored encrypted, and opened only to be sent where they belong."""

from tools import db
from tools.credentials.auth import Auth, basic, secrets_among
from tools.credentials.shared import attach_extras, origin, read_secrets
from tools.models import Credential, Source, User

__all__ = ["Auth", "attach_extras", "auth_for", "origin"]

Kind = Credential.Kind


async def auth_for(source: Source, user: User | None) -> Auth:
    """What to send to the origin of `source.url`, and nowhere else. No user means a listing."""
    credential = await _credential_of(source)
    if credential is None:
        return Auth()
    stored = read_secrets(credential)
    pairs, secret, discard = dict(stored.extras), stored.secret, None
    secrets = [secret, *secrets_among(pairs)]
    match credential.kind:
        case Kind.BEARER:
            pairs["Authorization"] = f"Bearer {secret}"
        case Kind.HEADER:
            pairs[credential.name] = secret
        case Kind.BASIC:
            secrets.append(basic(credential.name, secret))
            pairs["Authorization"] = f"Basic {secrets[-1]}"
        case Kind.CLIENT:
            from tools.credentials.client_tokens import client_token

            token = await client_token(credential, secret)
            secrets.append(token.value)
            pairs["Authorization"], discard = f"Bearer {token.value}", token.discard
    return Auth(
        headers=pairs if source.url else {},
        environment={} if source.url else pairs,
        secrets=tuple(filter(None, secrets)),
        identity=credential.sealed,
        discard_token=discard,
    )


async def _credential_of(source: Source) -> Credential | None:
    """Django keeps the answer on the source, which the registry replaces after any edit."""
    if source.pk is None or "credential" in source._state.fields_cache:
        return getattr(source, "credential", None)
    return await db.run(lambda: getattr(source, "credential", None))
