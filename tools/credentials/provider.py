"""Requests to the site's OpenID Connect provider, as the client that users sign in to.

They block, and use `requests` as signing in does, so both trust the same proxy and certificates.
"""

import time
from functools import lru_cache
from typing import Any, TypeVar

import requests
from django.conf import settings
from pydantic import BaseModel, ValidationError

from tools.credentials.grants import Grant, error_code
from tools.errors import SourceError

M = TypeVar("M", bound=BaseModel)

# To connect, and to answer. Giving up on a slow refresh could lose the token that it replaces.
SECONDS = (5, 15)
METADATA_SECONDS = 600


class ProviderError(SourceError):
    """The provider answered, but not with what was asked for. `code` is OAuth's error code."""

    def __init__(self, cause: str, *, code: str = "") -> None:
        super().__init__(f"The single sign-on provider {cause}.")
        self.code = code


class ProviderDown(ProviderError):
    """The provider gave no answer, or a server error. It may have acted on the request."""


class Metadata(BaseModel):
    """The parts of the provider's discovery document that are used."""

    issuer: str
    token_endpoint: str
    userinfo_endpoint: str
    scopes_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = []
    msgraph_host: str = ""

    @property
    def is_entra(self) -> bool:
        return bool(self.msgraph_host)

    @property
    def is_google(self) -> bool:
        return self.issuer == "https://accounts.google.com"


def metadata() -> Metadata:
    """Fetch the identity provider's OpenID Connect discovery document, cached for ten minutes."""
    return _discover(settings.TOOLCRIB_OIDC_ISSUER, time.monotonic() // METADATA_SECONDS)


def request_token(**form: str) -> Grant:
    """Request tokens from the identity provider's token endpoint, omitting empty parameters."""
    about, form = metadata(), {name: value for name, value in form.items() if value}
    client = (settings.TOOLCRIB_OIDC_CLIENT_ID, settings.TOOLCRIB_OIDC_CLIENT_SECRET)
    methods = about.token_endpoint_auth_methods_supported
    # The choice that allauth makes at sign-in, since a provider may hold a client to one method.
    if "client_secret_basic" in methods and "client_secret_post" not in methods:
        return fetch(Grant, "POST", about.token_endpoint, data=form, auth=client)
    form |= {"client_id": client[0], "client_secret": client[1]}
    return fetch(Grant, "POST", about.token_endpoint, data=form)


def fetch(shape: type[M], method: str, url: str, **request: Any) -> M:
    """Make a request and parse its JSON answer. Raises ProviderError, which quotes no secret."""
    try:
        response = requests.request(
            method, url, timeout=SECONDS, allow_redirects=method == "GET", **request
        )
    except requests.RequestException as error:
        raise ProviderDown(f"could not be reached ({type(error).__name__})") from None
    if (status := response.status_code) >= 500 or status == 429:
        raise ProviderDown(f"is unavailable (HTTP {status})")
    if status != 200:
        code = error_code(response.content)
        raise ProviderError(f"refused the request ({code or f'HTTP {status}'})", code=code)
    try:
        return shape.model_validate_json(response.content)
    except ValidationError:
        raise ProviderError("gave an answer that could not be read") from None


@lru_cache(maxsize=1)
def _discover(issuer: str, period: float) -> Metadata:
    path = "" if "/.well-known/" in issuer else "/.well-known/openid-configuration"
    return fetch(Metadata, "GET", issuer + path)
