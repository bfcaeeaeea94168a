"""Choosing among the media types in which an operation takes its body."""

import re
from typing import Any

from tools.sources.http.request import FORM, JSON, MULTIPART, is_json

JSON_PATCH = "application/json-patch+json"
# Kubernetes offers JSON Patch first, with the schema of an object. Only a merge patch is one.
_PREFERRED = (
    JSON,
    r"application/merge-patch\+json",
    r"(?!application/json-patch).*[/+]json",
    re.escape(JSON_PATCH),
    r"(\*|application)/\*",
    FORM,
    MULTIPART,
    r"text/(?!xml).*",
)


def choose_media_type(offered: dict[str, Any]) -> str | None:
    for wanted in _PREFERRED:
        for media_type in offered:
            if re.fullmatch(wanted, _essence(media_type)):
                return media_type
    # YAML, XML and the like can be sent where the document describes them as a plain string.
    return next((media_type for media_type in offered if _is_string(offered[media_type])), None)


def content_type(media_type: str, content: Any) -> str:
    """The Content-Type to send. A JSON type's parameters stay, as one can choose a version."""
    if "*" in media_type:
        is_text = media_type.startswith("text/") or _is_string(content)
        return "text/plain" if is_text and not is_json(media_type) else JSON
    if is_json(media_type):
        return re.sub(r"(?i);\s*charset=[^;]*", "", media_type).strip()
    return _essence(media_type)


def _essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def _is_string(content: Any) -> bool:
    return ((content or {}).get("schema") or {}).get("type") == "string"
