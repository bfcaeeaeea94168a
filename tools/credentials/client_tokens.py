"""OAuth's client credentials grant. Each worker keeps its token in memory until it expires."""

import asyncio
import math
import re
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus
from weakref import WeakValueDictionary

import aiohttp
from pydantic import BaseModel, Field, ValidationError

from tools.credentials.auth import AccessToken, basic
from tools.errors import SourceError
from tools.models import Credential
from tools.proxies import proxy_for

SECONDS = 10
MAX_BYTES = 100_000


class _Grant(BaseModel):
    access_token: str = Field(pattern=r"^[ -~]+$")
    expires_in: float | None = None


@dataclass(repr=False)
class _Kept:
    value: str
    good_until: float
    asked_with: tuple[str, ...]

    def discard(self) -> None:
        self.good_until = 0


_kept: dict[int | None, _Kept] = {}
_locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


async def client_token(credential: Credential, secret: str) -> AccessToken:
    asked_with = (credential.oauth_url, credential.name, credential.scopes, secret)
    async with _locks.setdefault((asyncio.get_running_loop(), credential.pk), asyncio.Lock()):
        kept = _kept.get(credential.pk)
        if not kept or kept.asked_with != asked_with or kept.good_until <= time.monotonic():
            grant = await _ask(credential, secret)
            lifetime = math.inf if grant.expires_in is None else grant.expires_in
            good_until = time.monotonic() + 0.9 * lifetime
            kept = _kept[credential.pk] = _Kept(grant.access_token, good_until, asked_with)
        return AccessToken(kept.value, kept.discard)


async def _ask(credential: Credential, secret: str) -> _Grant:
    form = {"grant_type": "client_credentials"}
    if credential.scopes:
        form["scope"] = credential.scopes
    header = {"Authorization": f"Basic {basic(quote_plus(credential.name), quote_plus(secret))}"}
    status, body = await _post(credential.oauth_url, data=form, headers=header)
    if status in (400, 401):  # RFC 6749 allows the client's secret in the header or in the form.
        form |= {"client_id": credential.name, "client_secret": secret}
        status, body = await _post(credential.oauth_url, data=form)
    if status != 200:
        code = re.search(rb"\b(invalid|unauthorized|unsupported)_(client|scope|grant\w*)\b", body)
        cause = f"HTTP {status}" + (f", {code[0].decode()}" if code else "")
        raise SourceError(f"The OAuth token endpoint refused the source's client ({cause}).")
    try:
        return _Grant.model_validate_json(body)
    except ValidationError:
        raise SourceError("The OAuth token endpoint answered without an access token.") from None


async def _post(url: str, **request: Any) -> tuple[int, bytes]:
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
