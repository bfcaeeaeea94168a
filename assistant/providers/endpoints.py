"""Where each model is served, read from the variables that the vendors' own SDKs read."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from django.conf import settings
from yarl import URL

from assistant.embedded.model import ModelNotReady, local_endpoint
from assistant.providers.reply import ProviderError
from tools.proxies import proxy_for

KINDS = ("anthropic", "openai-chat", "openai-responses", "local")


class Endpoint(NamedTuple):
    base_url: str
    headers: dict[str, str]
    key: str

    @property
    def secrets(self) -> list[str]:
        return [secret for secret in (self.key, URL(self.base_url).password) if secret]


def endpoint_of(model: str) -> Endpoint:
    """Raises ProviderError, saying what to do, if the model can't be tried now."""
    kind, _, name = model.partition(":")
    if kind not in KINDS or not name:
        forms = ", ".join(f"{kind}:NAME" for kind in KINDS)
        raise ProviderError(f"{model!r} is not a model. TOOLCRIB_MODELS takes {forms}.")
    if kind == "local":
        try:
            base_url, key = local_endpoint(settings.TOOLCRIB_HOME, name)
        except ModelNotReady as error:
            raise ProviderError(str(error)) from None
        return Endpoint(base_url, {"Authorization": f"Bearer {key}"}, key)
    return _anthropic() if kind == "anthropic" else _openai()


@lru_cache(maxsize=32)
def route(base_url: str, path: str) -> tuple[URL, str | None]:
    """The address, and the proxy for it if the environment names one."""
    base = URL(base_url)
    url = base.with_path(base.path.rstrip("/") + path, keep_query=True)
    return url, proxy_for(str(url))


def _anthropic() -> Endpoint:
    headers = {"anthropic-version": "2023-06-01"}
    if key := _variable("ANTHROPIC_API_KEY"):
        headers["x-api-key"] = key
    elif key := _variable("ANTHROPIC_AUTH_TOKEN"):
        headers["Authorization"] = f"Bearer {key}"
    return Endpoint(_base_url("ANTHROPIC", "https://api.anthropic.com", key), headers, key)


def _openai() -> Endpoint:
    key = _variable("OPENAI_API_KEY")
    headers = {
        "Authorization": key and f"Bearer {key}",
        "OpenAI-Organization": _variable("OPENAI_ORG_ID"),
        "OpenAI-Project": _variable("OPENAI_PROJECT_ID"),
    }
    base_url = _base_url("OPENAI", "https://api.openai.com/v1", key)
    return Endpoint(base_url, {name: value for name, value in headers.items() if value}, key)


def _base_url(vendor: str, default: str, key: str) -> str:
    """A server of one's own may need no key."""
    base_url = _variable(f"{vendor}_BASE_URL")
    if not base_url and not key:
        raise ProviderError(f"This model needs a key. Set {vendor}_API_KEY and restart Toolcrib.")
    with suppress(ValueError):
        url = URL(base_url or default)
        # aiohttp refuses to send a key beside a password.
        if url.scheme in ("http", "https") and url.host and not (url.user and key):
            return base_url or default
    raise ProviderError(f"{vendor}_BASE_URL must look like https://HOST/PATH, with no password.")


def _variable(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value.isprintable():
        raise ProviderError(f"{name} holds a line break or another control character.")
    return value
