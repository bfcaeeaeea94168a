"""Errors in the shape that OpenAI's clients read. Importing this needs no Django settings."""

from collections.abc import Mapping
from typing import Any

from tools.errors import Refusal

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class InvalidRequest(Refusal):
    """The request's field `param` can't be used."""

    def __init__(self, param: str, message: str, *, status: int = 400, code: str = "") -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code


def error_body(message: str, status: int, *, param: str = "", code: str = "") -> dict[str, Any]:
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    error = {"message": message, "type": kind, "param": param or None, "code": code or None}
    return {"error": error}


def shaped_for(path: str, status: int, body: Mapping[str, str]) -> Mapping[str, Any]:
    """Convert an API error body to OpenAI's format if the path is under /v1, or else return it."""
    if not path.startswith("/v1/"):
        return body
    return error_body(body["detail"], status, code=body.get("code", ""))
