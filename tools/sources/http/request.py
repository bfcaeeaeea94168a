"""Placing a call's arguments in an HTTP request, each inside its own part.

A tool's binding says how. Every key is optional; an empty binding posts JSON to the tool's name.

    method, path   "GET", "/notes/{id}"
    parameters     {argument: {"in": "path" | "query" | "body", "name", "style", "explode"}}
    body           The body's media type. Unlisted arguments go there, or without it in the query.
    body_is_optional  With no argument for it, send no body rather than an empty one.
    whole_body     The one argument that is the body, when the body is not an object of arguments.
    headers        Fixed values. No argument becomes a header.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode
from uuid import uuid4

from multidict import CIMultiDict
from yarl import URL

from tools.errors import SourceError
from tools.models import Tool
from tools.schemas.walk import compact

JSON, FORM, MULTIPART = (
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data",
)
PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


class Request(NamedTuple):
    method: str
    url: URL
    headers: CIMultiDict[str]
    body: bytes | None


class _Value(NamedTuple):
    value: Any
    rule: dict[str, Any]


def build_request(tool: Tool, arguments: dict[str, Any]) -> Request:
    if not tool.source.url:
        raise SourceError(f"Not run: an admin has yet to give {tool.source.name} its URL.")
    binding = tool.binding or {"path": "/" + quote(tool.name_at_source), "body": JSON}
    template = binding.get("path", "")
    in_path = PLACEHOLDER.findall(template)
    parts: dict[str, dict[str, _Value]] = {"path": {}, "query": {}, "body": {}}
    for argument, value in arguments.items():
        rule = binding.get("parameters", {}).get(argument, {})
        usual = "path" if argument in in_path else "body" if "body" in binding else "query"
        parts[rule.get("in", usual)][rule.get("name", argument)] = _Value(value, rule)

    headers = CIMultiDict(binding.get("headers", {}))
    headers.update(tool.source.config.get("headers", {}))
    if not all(isinstance(value, str) and value.isprintable() for value in headers.values()):
        raise SourceError("Not run: each of the source's fixed headers must be one line of text.")
    body = None
    if "body" in binding and (parts["body"] or not binding.get("body_is_optional")):
        body, headers["Content-Type"] = _body(binding, parts["body"])
    url = _url(URL(tool.source.url), template, parts["path"], parts["query"])
    return Request(binding.get("method", "POST"), url, headers, body)


def _url(base: URL, template: str, in_path: dict[str, _Value], query: dict[str, _Value]) -> URL:
    template, _, fixed_query = template.partition("?")
    pieces = PLACEHOLDER.split(template)
    pieces[::2] = [quote(literal, safe="/%:@!$&'()*+,;=") for literal in pieces[::2]]
    pieces[1::2] = [_segment(name, in_path.get(name)) for name in pieces[1::2]]
    path = "".join(pieces)
    if {".", ".."} & set(path.split("/")):
        raise SourceError("Not run: a part of the path can't be . or ..")
    fixed = "&".join(filter(None, [base.raw_query_string, quote(fixed_query, safe="%&=+,:/")]))
    # Built from parts and marked as encoded, so that nothing in the path can name another host.
    return URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=f"{base.raw_path.rstrip('/')}/{path.removeprefix('/')}" if path else base.raw_path,
        query_string="&".join(filter(None, [fixed, _encode(query, beside=fixed)])),
        encoded=True,
    )


def _segment(name: str, given: _Value | None) -> str:
    value, rule = given or (None, {})
    explode = rule.get("explode", False)
    items = _items(value, joiner="=" if explode else ",")
    # Some servers decode %2F before they resolve dots, so those are refused even when escaped.
    if not any(items) or any(".." in re.split(r"[/\\;]", item) for item in items):
        raise SourceError(f"Not run: {name} is part of the path, so it can't be empty or hold ..")
    prefix = {"label": ".", "matrix": f";{quote(name)}="}.get(rule.get("style", ""), "")
    safe = ",=" if isinstance(value, dict) else ""
    return prefix + ((explode and prefix) or ",").join(quote(item, safe=safe) for item in items)


def _body(binding: dict[str, Any], fields: dict[str, _Value]) -> tuple[bytes, str]:
    media_type = binding["body"]
    content: Any = {name: field.value for name, field in fields.items()}
    if "whole_body" in binding:
        content = content.get(binding["whole_body"])
        fields = {k: _Value(v, {}) for k, v in content.items()} if isinstance(content, dict) else {}
    if media_type == FORM:
        # Without a style, an object in a form is JSON. Spread out, it would lose its name.
        objects = {
            name: _Value(value, {"style": "json"})
            for name, (value, rule) in fields.items()
            if isinstance(value, dict) and not rule.keys() & {"style", "explode"}
        }
        return _encode(fields | objects).encode(), media_type
    if media_type == MULTIPART:
        return _multipart(fields)
    if isinstance(content, str) and not is_json(media_type):
        return content.encode(), media_type
    return compact(content).encode(), media_type


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


def _multipart(fields: dict[str, _Value]) -> tuple[bytes, str]:
    boundary = uuid4().hex
    lines = []
    for name, (value, _) in fields.items():
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            disposition = f'Content-Disposition: form-data; name="{quote(name, safe="[] ")}"'
            kind = [f"Content-Type: {JSON}"] if isinstance(item, dict | list) else []
            lines += [f"--{boundary}", disposition, *kind, "", _text(item)]
    text = "\r\n".join([*lines, f"--{boundary}--", ""])
    return text.encode(), f"{MULTIPART}; boundary={boundary}"


def _encode(fields: dict[str, _Value], *, beside: str = "") -> str:
    """`beside` is a fixed query. Servers differ on which of a key's two values counts."""
    fixed = dict(parse_qsl(beside))
    pairs = [pair for name, field in fields.items() for pair in _pairs(name, *field)]
    for key, value in pairs:
        if fixed.get(key, value) != value:
            raise SourceError(
                f"Not run: the tool's address fixes {key}, so no argument can set it."
            )
    return urlencode([pair for pair in pairs if pair[0] not in fixed], quote_via=quote)


def _pairs(name: str, value: Any, rule: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """One argument as keys and values, in OpenAPI's styles."""
    style = rule.get("style", "form")
    if value is None:
        return
    if style == "json":
        yield name, compact(value)
    elif style == "deepObject" and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _pairs(f"{name}[{key}]", item, rule)
    elif not rule.get("explode", style == "form") or not isinstance(value, dict | list):
        yield name, _SEPARATORS.get(style, ",").join(_items(value, joiner=","))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _pairs(key, item, {"style": "deepObject"} if isinstance(item, dict) else {})
    else:
        yield from ((name, _text(item)) for item in value)


def _items(value: Any, *, joiner: str) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}{joiner}{_text(item)}" for key, item in value.items()]
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # JSON Schema lets 7.0 pass as an integer, but no router does.
    return "" if value is None else value if isinstance(value, str) else compact(value)
