"""What a provider's failure means: whether to try again, and what to tell the user."""

import re
from collections.abc import Iterable
from typing import Any

from tools.db import storable

# Errors inside an HTTP 200 have a name in place of a status.
STATUS_OF_KIND = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "insufficient_quota": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
}
ADVICE = {
    401: "The provider refused the API key. An administrator needs to check it.",
    402: "The provider's account is out of credit. Tell an administrator.",
    403: "The API key may not use this model. Choose another, or tell an administrator.",
    404: "The provider doesn't know this model. An administrator needs to check TOOLCRIB_MODELS "
    "and the base URL.",
    429: "The provider is limiting requests. Try again in a minute.",
}
PASSING = "The provider failed to answer. Try again, or choose another model."
LASTING = "The provider refused the request. Try another model, or a new conversation."
# Providers quote a key whole, or with its middle starred out.
_KEY = re.compile(r"\bsk-[\w*.-]{8,}|[\w-]*\*{3,}[\w-]*")


class Failure(Exception):
    """One request went wrong. `detail` may quote the key: show only `explained`."""

    def __init__(self, detail: str, *, status: int = 502, param: str = "") -> None:
        self.detail = detail
        self.status = status
        self.param = param  # The request field that the provider blames.
        self.is_transient = status in (408, 409, 429) or status >= 500
        self.retry_after: float | None = None

    def explained(self, *, secrets: Iterable[str]) -> str:
        advice = ADVICE.get(self.status, PASSING if self.status >= 500 else LASTING)
        if self.status == 401 or not self.detail:
            return advice
        detail = self.detail
        for secret in secrets:
            detail = detail.replace(secret, "[key]")
        detail = _KEY.sub("[key]", " ".join(detail[:2000].split()))
        return f"{advice} ({storable(detail[:400])})"


def failure_from(body: Any, *, status: int | None = None) -> Failure:
    """Read an error in any of the shapes that providers give it."""
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return Failure(str(error or ""), status=status or 502)
    labels = [str(error.get(key)) for key in ("code", "status_code", "type")]
    named = [int(x) if re.fullmatch(r"[45]\d\d", x) else STATUS_OF_KIND.get(x) for x in labels]
    if not status or 402 in named:  # OpenAI sends an empty account as a 429.
        status = next(filter(None, named), 502)
    detail = str(error.get("message") or error.get("detail") or error)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's upstream error.
        detail += f": {metadata['raw']}"
    return Failure(detail, status=status, param=str(error.get("param") or ""))
