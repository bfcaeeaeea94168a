"""Turning an exception into the API's refusal."""

import re
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.core.exceptions import ValidationError as Unusable
from rest_framework.exceptions import APIException, ErrorDetail, ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from tools.errors import Refusal

# In place of Django REST framework's own words, by its codes. The page shows them as they are.
SENTENCES = {
    "required": "The {name} is missing.",
    "null": "The {name} is missing.",
    "blank": "The {name} is empty.",
    "empty": "The list of {name} is empty.",
    "max_length": "The {name} is too long. The limit is {limit}.",
    "null_characters_not_allowed": "The {name} has an invisible NUL character. Remove it.",
    "surrogate_characters_not_allowed": "The {name} has half of an emoji. Remove it.",
}
NAMES = {"text": "message", "q": "search"}
STALE_FORM = "This page's security cookie is missing or out of date. Reload, then try again."


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Convert an exception to an API error response with a `detail`, and `errors` by field."""
    if isinstance(error, RequestDataTooBig):
        return Response({"detail": "The request is too large. Send less text."}, status=413)
    if isinstance(error, Refusal):
        return Response({"detail": str(error)}, status=error.status)
    if isinstance(error, Unusable) and hasattr(error, "error_dict"):
        error = ValidationError(error.message_dict)
    if isinstance(error, Unusable):
        return Response({"detail": " ".join(error.messages)}, status=400)
    if isinstance(error, ValidationError):
        errors = _reworded(error.detail, "request")
        return Response({"detail": " ".join(_sentences(errors)), "errors": errors}, status=400)
    if isinstance(error, APIException) and str(error).startswith("CSRF Failed"):
        return Response({"detail": STALE_FORM}, status=403)
    return exception_handler(error, context)


def _reworded(errors: Any, field: str) -> Any:
    """Rewrite stock validation messages as sentences that name their field."""
    if isinstance(errors, dict):
        return {k: _reworded(v, k if _is_field(k) else field) for k, v in errors.items()}
    if isinstance(errors, list):
        return [_reworded(inner, field) for inner in errors]
    name = NAMES.get(field, field.replace("_", " "))
    if isinstance(errors, ErrorDetail) and errors.code in SENTENCES:
        return SENTENCES[errors.code].format(name=name, limit=re.sub(r"\D", "", errors))
    return re.sub(r"\b([Tt])his (field|value)\b", lambda found: f"{found[1]}he {name}", errors)


def _is_field(key: str | int) -> bool:
    return isinstance(key, str) and key != "non_field_errors"


def _sentences(errors: Any, field: str = "") -> Iterator[str]:
    if isinstance(errors, dict):
        for key, inner in errors.items():
            yield from _sentences(inner, key if _is_field(key) else field)
    elif isinstance(errors, list):
        for inner in errors:
            yield from _sentences(inner, field)
    else:
        yield f"{field}: {errors}" if field else str(errors)
