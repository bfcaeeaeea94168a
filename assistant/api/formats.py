"""How requests are parsed and responses, refusals and streams are written."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import orjson
from django.core.exceptions import RequestDataTooBig
from django.core.exceptions import ValidationError as Unusable
from django.http import StreamingHttpResponse
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.response import Response
from rest_framework.views import exception_handler

from tools.text import parse_json


class StrictJSONParser(BaseParser):
    """Refuses repeated keys, lone surrogates, deep nesting and numbers that a float would round."""

    media_type = "application/json"

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            body = parser_context["request"].body
            return parse_json(body)
        except ValueError as error:
            raise ParseError(f"The body is not valid JSON: {error}.") from None


class FastJSONRenderer(BaseRenderer):
    media_type, format, charset = "application/json", "json", None

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> Any:
        if response := (renderer_context or {}).get("response"):
            response["Content-Type"] = FastJSONRenderer.media_type
        return (
            b"" if data is None else orjson.dumps(data, default=str, option=orjson.OPT_NON_STR_KEYS)
        )


class EventStreamRenderer(FastJSONRenderer):
    """Lets a client accept only streams. What this renders is a refusal, so it is still JSON."""

    media_type, format = "text/event-stream", "sse"


def event_stream(frames: AsyncIterator[bytes]) -> StreamingHttpResponse:
    headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(frames, content_type="text/event-stream", headers=headers)


def explain(error: Exception, context: dict[str, Any]) -> Response | None:
    """Every refusal has a `detail` sentence. A 400 also has `errors`, by field."""
    if isinstance(error, RequestDataTooBig):
        return Response({"detail": "The request is too large. Send less text."}, status=413)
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
