"""Guessing from a tool's schema whether it takes a web address, and so could send data anywhere."""

import re
from typing import Any

_FORMATS = ("uri", "url", "iri", "uri-reference", "hostname", "idn-hostname", "ipv4", "ipv6")
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = re.compile(
    r"\b(url|uri|href)s?\b|\b(link|host|hostname|domain|endpoint|website|webhook)s?$|^address$"
)
_DESCRIPTION = re.compile(
    r"\b(ur[li]s?\b(?![- ](encod|escap|safe|friendly|slug))|web ?(address|page|site))", re.I
)
_NOT_TEXT = ("boolean", "integer", "number")


def takes_address(schema: Any) -> bool:
    """Whether any argument in the schema seems to be a URL or host, by name, format or text."""
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending.extend(part)
        elif isinstance(part, dict):
            properties = part.get("properties")
            named = properties.items() if isinstance(properties, dict) else ()
            if part.get("format") in _FORMATS or any(_is_address(*pair) for pair in named):
                return True
            pending.extend(part.values())
    return False


def _is_address(name: str, schema: Any) -> bool:
    schema = schema if isinstance(schema, dict) else {}
    if schema.get("type") in _NOT_TEXT or "enum" in schema or "const" in schema:
        return False
    words = " ".join(_WORD.findall(name)).lower()
    return bool(_NAME.search(words) or _DESCRIPTION.search(str(schema.get("description", ""))))
