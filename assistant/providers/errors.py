"""Classifies providers' errors: whether to retry, and what to tell the user."""

import re
from collections.abc import Iterable
from typing import Any

from tools.db import storable

# Errors inside an HTTP 200 have a name in place of a status.
STATUS_OF_KIND = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "context_length_exceeded": 400,
    "data_residency_mismatch": 400,
    "invalid_request_error": 400,
}
POLICY = 451  # Ours: providers send their policy blocks as 400s, 403s or inside a 200.
# Causes that come under a misleading status, by the error's codes and then by its message. A spend
# limit, or one request past a limit of tokens a minute, comes as a 429 that no wait will mend.
STATUS_OF_CODE = {
    re.compile(r"(spend|usage)_limit|billing|credit_balance|insufficient_quota"): 402,
    re.compile(r"image"): 400,
    re.compile(r"_policy|content_filter|invalid_prompt"): POLICY,
}
STATUS_OF_MESSAGE = {
    re.compile(r"API usage limits|credit balance is too low"): 402,
    re.compile(r"Request too large"): 413,
}
ADVICE = {
    401: "The provider refused the API key. An administrator needs to check it.",
    402: "The provider's account is out of credit, or at its spend limit. Tell an administrator.",
    403: "The API key may not use this model. Choose another, or tell an administrator.",
    404: "The provider doesn't know this model. An administrator needs to check its name and "
    "address.",
    413: "The request is larger than the provider allows this key. Start a new conversation, or "
    "have an administrator raise the limit or lower the model's context size.",
    429: "The provider is limiting requests. Try again in a minute.",
    POLICY: "The provider's usage policy blocked this request. Reword it, or choose another model.",
}
# Settings that a provider names in its refusal.
ADVICE_BY_WORD = {
    "anthropic-workspace-id": "This key spans several workspaces. An administrator needs to add "
    "the header anthropic-workspace-id to the model, or to ANTHROPIC_CUSTOM_HEADERS.",
    "v1/responses": "This model takes tools only on the Responses wire. An administrator needs "
    "to change its wire.",
    "--enable-auto-tool-choice": "The model's server was started without tool calls. An "
    "administrator needs to restart it with the options that it names.",
    "does not support tools": "This model can't call tools. Choose another, or turn tools off.",
}
BAD_CALL = "The provider refused the model's tool call. Try again, or choose another model."
PASSING = "The provider failed to answer. Try again, or choose another model."
LASTING = "The provider refused the request. Try another model, or a new conversation."
# Providers quote a key whole, or with its middle starred out.
_KEY = re.compile(r"\bsk-[\w*.-]{8,}|[\w-]*\*{3,}[\w-]*")


class Failure(Exception):
    """A failed request to a provider. `detail` may quote the API key, so show `explained`."""

    def __init__(self, detail: str, *, status: int = 502, param: str = "", codes: str = "") -> None:
        self.detail = detail
        self.status = status
        self.param = param  # The request field that the provider blames.
        self.codes = codes  # The provider's names for the error.
        self.is_bad_call = "tool_use_failed" in codes  # Groq refused what its model wrote.
        self.is_transient = status in (408, 409, 429) or status >= 500 or self.is_bad_call
        self.retry_after: float | None = None

    def explained(self, *, secrets: Iterable[str], advice: str = "") -> str:
        """A message for the user: what to do, then the provider's error with secrets removed."""
        usual = advice or ADVICE.get(self.status, PASSING if self.status >= 500 else LASTING)
        usual = BAD_CALL if self.is_bad_call else usual
        advice = next((text for word, text in ADVICE_BY_WORD.items() if word in self.detail), usual)
        if self.status == 401 or not self.detail:
            return advice
        detail = self.detail
        for secret in secrets:
            detail = detail.replace(secret, "[key]")
        detail = _KEY.sub("[key]", " ".join(detail[:2000].split()))
        return f"{advice} ({storable(detail[:400])})"


def failure_from(body: Any, *, status: int | None = None) -> Failure:
    """Build a Failure from a provider's error body, whichever shape it has."""
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return Failure(str(error or ""), status=status or 502)
    labels = [str(error.get(key)) for key in ("code", "status_code", "type")]
    if isinstance(details := error.get("details"), dict):  # Anthropic's.
        labels.append(str(details.get("error_code")))
    codes, detail = " ".join(labels), str(error.get("message") or error.get("detail") or error)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's upstream error.
        detail += f": {metadata['raw']}"
    statuses = [
        *(meant for pattern, meant in STATUS_OF_CODE.items() if pattern.search(codes)),
        *(meant for pattern, meant in STATUS_OF_MESSAGE.items() if pattern.search(detail)),
        status,
        *(int(x) if re.fullmatch(r"[45]\d\d", x) else STATUS_OF_KIND.get(x) for x in labels),
    ]
    param = str(error.get("param") or "")
    return Failure(detail, status=next(filter(None, statuses), 502), param=param, codes=codes)
