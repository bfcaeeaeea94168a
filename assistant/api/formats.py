"""How requests are parsed and responses and streams are written."""

from collections.abc import AsyncIterator
from typing import Any

import orjson
from django.http import StreamingHttpResponse
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer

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


class EventStream(StreamingHttpResponse):
    is_async = True
    streaming_content: Any = None  # Frames are bytes already, so they skip Django's conversion.

    def __init__(self, frames: AsyncIterator[bytes]) -> None:
        headers = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
        super().__init__(frames, content_type="text/event-stream", headers=headers)

    def __aiter__(self) -> AsyncIterator[bytes]:
        frames: AsyncIterator[bytes] = self.streaming_content
        return frames
