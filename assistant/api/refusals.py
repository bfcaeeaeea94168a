"""Turning an exception into the API's refusal."""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.core.exceptions import ValidationError as Unusable
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from tools.errors import Refusal


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Answer an exception with a `detail` sentence and, for a 400, the `errors` by field."""
    if isinstance(error, RequestDataTooBig):
        return Response({"detail": "The request is too large. Send less text."}, status=413)
    if isinstance(error, Refusal):
        return Response({"detail": str(error)}, status=error.status)
    if isinstance(error, Unusable) and hasattr(error, "error_dict"):
        error = ValidationError(error.message_dict)
    if isinstance(error, Unusable):
        return Response({"detail": " ".join(error.messages)}, status=400)
    if isinstance(error, ValidationError):
        detail = " ".join(_sentences(error.detail))
        return Response({"detail": detail, "errors": error.detail}, status=400)
    return exception_handler(error, context)


def _sentences(errors: Any, field: str = "") -> Iterator[str]:
    if isinstance(errors, dict):
        for key, inner in errors.items():
            named = isinstance(key, str) and key != "non_field_errors"
            yield from _sentences(inner, key if named else field)
    elif isinstance(errors, list):
        for inner in errors:
            yield from _sentences(inner, field)
    else:
        yield f"{field}: {errors}" if field else str(errors)
