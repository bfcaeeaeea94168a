"""Building the HTTP request for a tool's call. An argument that won't fit raises `Unsendable`.

A tool's binding says how. Every key is optional; an empty binding posts JSON to the tool's name.

    method, path   "GET", "/notes/{id}"
    parameters     {argument: {"in": "path" | "query" | "header" | "body",
                               "name", "style", "explode"}}
    body           The body's media type. Unlisted arguments go there, or without it in the query.
    body_without_files  The media type for a call that names no file, if that differs.
    body_is_optional  With no argument for it, send no body rather than an empty one.
    whole_body     The one argument that is the body, when the body is not an object of arguments.
    headers        Fixed values.
    files          Arguments that name files. Each is the whole body, or parts of a multipart one.
    base64_files   Arguments that hold base64, and may name a file in its place.
    response_headers  Those that the model is shown, in lower case.
"""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode
from uuid import uuid4

from multidict import CIMultiDict
from yarl import URL

from tools.credentials.shared import usable_secrets
from tools.decorator import File
from tools.encryption import require_decrypted
from tools.errors import SourceError
from tools.models import Source, Tool
from tools.models.tool import PLACEHOLDER
from tools.sources.http import styles
from tools.sources.http.styles import Placement, Unsendable
from tools.text import as_list, compact

JSON, FORM, MULTIPART = (
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data",
)
# These only make a request stricter or its answer smaller, so they are always open.
CONDITIONAL_HEADERS = {
    "if-match",
    "if-none-match",
    "if-modified-since",
    "if-unmodified-since",
    "if-range",
}
# These say who calls, where to, or how the request is framed, so not even an admin opens them.
RESERVED_HEADERS = {
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "idempotency-key",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
}
_STAND_IN = File("file", b"", "application/octet-stream")


class Request(NamedTuple):
    method: str
    url: URL
    headers: CIMultiDict[str]
    body: bytes | None


class _Field(NamedTuple):
    value: Any
    placement: Placement


_Fields = dict[str, _Field]  # By the name that the service knows.


def build_request(tool: Tool, arguments: dict[str, Any], files: Mapping[str, File] = {}) -> Request:
    require_decrypted(tool.binding)
    if not tool.source.url:
        raise SourceError(f"Not run: an admin has yet to give {tool.source.name} its URL.")
    binding = tool.binding or {"path": "/" + quote(tool.name_at_source), "body": JSON}
    named = [name for name in binding.get("files", ()) if name in arguments]
    given: dict[str, Any] = {name: _files(name, arguments[name], files) for name in named}
    for name in binding.get("base64_files", ()):
        if file := files.get(str(arguments.get(name))):
            given[name] = b64encode(file.data).decode()
    if not named and "body_without_files" in binding:
        binding = binding | {"body": binding["body_without_files"]}
    places = _by_place(binding, arguments | given)
    headers = _headers(binding, tool.source, places["header"])
    body = None
    if "body" in binding and (places["body"] or not binding.get("body_is_optional")):
        body, headers["Content-Type"] = _body(binding, places["body"])
    url = _url(URL(tool.source.url), binding.get("path", ""), places["path"], places["query"])
    return Request(binding.get("method", "POST"), url, headers, body)


def why_unsendable(tool: Tool, arguments: dict[str, Any]) -> str:
    """Return why the tool's HTTP request can't carry these arguments, or "" if it can."""
    named = [arguments.get(name) for name in tool.binding.get("files", ())]
    handles = [each for value in named for each in as_list(value)]
    try:
        url = build_request(tool, arguments, dict.fromkeys(map(str, handles), _STAND_IN)).url
        if url.raw_query_string and (credential := getattr(tool.source, "credential", None)):
            refuse_credential_keys(url, [credential.carrier, *usable_secrets(credential).extras])
    except Unsendable as error:
        return error.reason
    except SourceError:  # The source is at fault, which running the call will report.
        pass
    return ""


def refuse_credential_keys(url: URL, names: Iterable[str]) -> None:
    """Raise `Unsendable` if the URL's query has a key that the credential supplies, as `?key`."""
    if taken := [name[1:] for name in names if name.startswith("?") and name[1:] in url.query]:
        raise Unsendable(f"the source's credential gives {taken[0]}, so no argument can.")


def open_headers(source: Source) -> set[str]:
    """Return the lower-case names of the headers that a tool's arguments may set."""
    opened = {name.lower() for name in source.config.get("open_headers", [])}
    return (CONDITIONAL_HEADERS | opened) - RESERVED_HEADERS


def bare_type(media_type: str) -> str:
    """Return a media type in lower case, without parameters such as its charset."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return bare_type(media_type).endswith(("/json", "+json"))


def _files(name: str, value: Any, files: Mapping[str, File]) -> list[File]:
    handles = as_list(value)
    if not handles or not all(isinstance(each, str) and each in files for each in handles):
        raise Unsendable(f"{name} must name a file, such as file_1.")
    return [files[handle] for handle in handles]


def _by_place(binding: dict[str, Any], arguments: dict[str, Any]) -> dict[str, _Fields]:
    """Group the arguments by where they are sent: path, query, header or body."""
    in_path = PLACEHOLDER.findall(binding.get("path", ""))
    whole_body = binding.get("whole_body")
    places: dict[str, _Fields] = defaultdict(dict)
    for argument, value in arguments.items():
        placement = binding.get("parameters", {}).get(argument, {})
        usual = "path" if argument in in_path else "body" if "body" in binding else "query"
        place, name = placement.get("in", usual), placement.get("name", argument)
        has_room = {
            "path": name in in_path,
            "query": True,
            "header": True,
            "body": "body" in binding and whole_body in (None, argument),
        }
        if not has_room.get(place) or name in places[place]:
            raise Unsendable(f"the request has no place for {argument}.")
        places[place][name] = _Field(value, placement)
    return places


def _headers(binding: dict[str, Any], source: Source, given: _Fields) -> CIMultiDict[str]:
    headers = CIMultiDict(binding.get("headers", {}))
    for name, field in given.items():
        if name.lower() not in open_headers(source):
            raise Unsendable(f"no argument may set the header {name}, until an admin opens it.")
        headers[name] = styles.header_value(name, *field)
    for name, value in source.config.get("headers", {}).items():
        if name.lower() in map(str.lower, given) and headers[name] != value:
            raise Unsendable(f"the source fixes the header {name}, so no argument can set it.")
        headers[name] = value
    if not all(isinstance(value, str) and value.isprintable() for value in headers.values()):
        raise SourceError("Not run: each of the source's fixed headers must be one line of text.")
    return headers


def _url(base: URL, template: str, in_path: _Fields, query: _Fields) -> URL:
    template, _, fixed_query = template.partition("?")
    pieces = PLACEHOLDER.split(template)
    if missing := [name for name in pieces[1::2] if name not in in_path]:
        raise Unsendable(f"{missing[0]} is part of the path, so it must be given.")
    pieces[::2] = [quote(literal, safe="/%:@!$&'()*+,;=") for literal in pieces[::2]]
    pieces[1::2] = [styles.path_segment(name, *in_path[name]) for name in pieces[1::2]]
    path = "".join(pieces)
    if {".", ".."} & set(path.split("/")):
        raise Unsendable("a part of the path can't be . or ..")
    fixed = "&".join(filter(None, [base.raw_query_string, quote(fixed_query, safe="%&=+,:/")]))
    given = _urlencoded(query, fixed=dict(parse_qsl(fixed, keep_blank_values=True)))
    # Built from parts and marked as encoded, so that nothing in the path can name another host.
    return URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=f"{base.raw_path.rstrip('/')}/{path.removeprefix('/')}" if path else base.raw_path,
        query_string="&".join(filter(None, [fixed, given])),
        encoded=True,
    )


def _urlencoded(fields: _Fields, *, fixed: Mapping[str, str]) -> str:
    """URL-encode the fields. Raise `Unsendable` if two share a key, or one overrides `fixed`.

    Servers differ on which of two values for a key would count.
    """
    owners: dict[str, str] = {}
    pairs = []
    for name, field in fields.items():
        for key, value in styles.pairs(name, *field):
            if fixed.get(key, value) != value:
                raise Unsendable(f"the tool's address fixes {key}, so no argument can set it.")
            if owners.setdefault(key, name) != name:
                raise Unsendable(f"{owners[key]} and {name} would both be sent as {key}.")
            if key not in fixed:
                pairs.append((key, value))
    return urlencode(pairs, quote_via=quote)


def _body(binding: dict[str, Any], fields: _Fields) -> tuple[bytes, str]:
    """Encode the request's body, and return it with its Content-Type."""
    media_type = binding["body"]
    content: Any = {name: field.value for name, field in fields.items()}
    if "whole_body" in binding:
        if not fields:
            raise Unsendable(f"{binding['whole_body']} is the request's body, so it must be given.")
        [content] = content.values()
        if binding["whole_body"] in binding.get("files", ()):
            [file] = content
            return file.data, file.media_type if "*" in media_type else media_type
        fields = {k: _Field(v, {}) for k, v in content.items()} if isinstance(content, dict) else {}
    if is_json(media_type):
        return compact(content).encode(), media_type
    if isinstance(content, dict) and media_type == FORM:
        return _form(fields), media_type
    if isinstance(content, dict) and media_type == MULTIPART:
        return _multipart(fields)
    if isinstance(content, str) and media_type != MULTIPART:
        # Without a charset, many servers read text as Latin-1.
        return content.encode(), media_type + ("" if content.isascii() else "; charset=utf-8")
    raise Unsendable(f"the body is sent as {media_type}, which can't carry a value of this type.")


def _form(fields: _Fields) -> bytes:
    # Without a style, an object in a form is JSON. Spread out, it would lose its name.
    objects = {
        name: _Field(value, {"style": "json"})
        for name, (value, placement) in fields.items()
        if isinstance(value, dict) and not placement.keys() & {"style", "explode"}
    }
    return _urlencoded(fields | objects, fixed={}).encode()


def _multipart(fields: _Fields) -> tuple[bytes, str]:
    boundary = uuid4().hex
    parts: list[tuple[str, bytes]] = []  # Each one's headers and content.
    for name, field in fields.items():
        if not name.isprintable() or set(name) & set('"\\'):
            raise Unsendable(f"{name!r} can't be the name of a form's field.")
        disposition = f'Content-Disposition: form-data; name="{name}"'
        if isinstance(field.value, list) and any(isinstance(item, File) for item in field.value):
            parts += [(disposition + _file_part_headers(file), file.data) for file in field.value]
            continue
        for text, is_structured in _parts(name, *field):
            kind = f"\r\nContent-Type: {JSON}" if is_structured else ""
            parts.append((disposition + kind, text.encode()))
    pieces = [
        piece
        for headers, content in parts
        for piece in (f"--{boundary}\r\n{headers}\r\n\r\n".encode(), content, b"\r\n")
    ]
    body = b"".join([*pieces, f"--{boundary}--\r\n".encode()])
    return body, f"{MULTIPART}; boundary={boundary}"


def _file_part_headers(file: File) -> str:
    """Return the filename parameter and Content-Type header of a multipart file part."""
    name = re.sub(r'["\\\x00-\x1f]', lambda match: quote(match[0]), file.name)
    return f'; filename="{name}"\r\nContent-Type: {file.media_type}'


def _parts(name: str, value: Any, placement: Placement) -> list[tuple[str, bool]]:
    """Split one field of a multipart form into parts: each one's text, and whether it is JSON."""
    if isinstance(value, dict) or placement.get("style") == "json":
        return [(compact(value), True)]
    if isinstance(value, list) and placement.get("explode") is False:
        return [(text, False) for _, text in styles.pairs(name, value, placement)]
    styles.refuse_if_empty(name, value)
    items = as_list(value)
    return [(styles.as_text(name, item), isinstance(item, dict | list)) for item in items]
