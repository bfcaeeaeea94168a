"""OAuth's client credentials grant."""

import math
from functools import partial
from typing import Any
from urllib.parse import quote_plus

import aiohttp
from pydantic import ValidationError

from tools.credentials.auth import AccessToken, basic
from tools.credentials.grants import Grant, error_code
from tools.credentials.token_cache import TokenCache
from tools.errors import SourceError
from tools.models import Credential
from tools.proxies import proxy_for

SECONDS = 10
MAX_BYTES = 100_000


_cache = TokenCache(default_seconds=math.inf)


async def client_token(credential: Credential, secret: str) -> AccessToken:
    """Get an access token for the source with OAuth's client credentials grant, and cache it."""
    key = (credential.pk, credential.oauth_url, credential.name, credential.scopes, secret)
    return await _cache.get(key, partial(_request_token, credential, secret))


async def _request_token(credential: Credential, secret: str) -> Grant:
    form = {"grant_type": "client_credentials"}
    if credential.scopes:
        form["scope"] = credential.scopes
    header = {"Authorization": f"Basic {basic(quote_plus(credential.name), quote_plus(secret))}"}
    status, body = await _post(credential.oauth_url, data=form, headers=header)
    if status in (400, 401):  # RFC 6749 allows the client's secret in the header or in the form.
        form |= {"client_id": credential.name, "client_secret": secret}
        status, body = await _post(credential.oauth_url, data=form)
    if status != 200:
        cause = ", ".join(filter(None, [f"HTTP {status}", error_code(body)]))
        raise SourceError(f"The OAuth token endpoint refused the source's client ({cause}).")
    try:
        return Grant.model_validate_json(body)
    except ValidationError:
        raise SourceError("The OAuth token endpoint answered without an access token.") from None


async def _post(url: str, **request: Any) -> tuple[int, bytes]:
    """Post a form, and return the status and the start of the body."""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(SECONDS)) as http,
            http.post(url, proxy=proxy_for(url), allow_redirects=False, **request) as response,
        ):
            body = b""
            while chunk := await response.content.read(MAX_BYTES - len(body)):
                body += chunk
            return response.status, body
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = type(error).__name__
        raise SourceError(f"The OAuth token endpoint could not be reached ({cause}).") from None
