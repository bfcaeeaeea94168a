"""How requests are parsed and responses are written."""

import json
from typing import Any

import orjson
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer

from tools.text import parse_json


class StrictJSONParser(BaseParser):
    """Parses JSON, refusing repeated keys, lone surrogates, deep nesting and inexact numbers."""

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
        if data is None:
            return b""
        try:
            return orjson.dumps(data, default=str, option=orjson.OPT_NON_STR_KEYS)
        except orjson.JSONEncodeError:  # An integer past 64 bits, as an allowance may hold.
            return json.dumps(data, default=str).encode()


class EventStreamRenderer(FastJSONRenderer):
    """Renders errors as JSON for a client whose Accept header allows only event streams."""

    media_type, format = "text/event-stream", "sse"
