"""One HTTP endpoint as a tool, from the values of a form."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from tools.credentials import origin
from tools.models import Source, Tool, User
from tools.models.source import validate_url
from tools.schemas.addresses import takes_address
from tools.schemas.names import free_name, portable_name
from tools.schemas.validation import validate_schema
from tools.schemas.walk import Schema
from tools.sources import traits_of
from tools.sources.http.request import JSON, PLACEHOLDER

METHODS = ("GET", "HEAD", "DELETE", "POST", "PUT", "PATCH")
WITH_BODY = ("POST", "PUT", "PATCH")


@transaction.atomic
def add_endpoint(
    *,
    name: str,
    description: str,
    method: str,
    url: str,
    input_schema: Any,
    read_only: bool = False,
    groups: Iterable[Group] = (),
    source: Source | None = None,
    by: User | None = None,
) -> Tool:
    """`{id}` in the path is filled from that argument. The others go in the body or the query."""
    for field, value, validate in (
        ("url", url, validate_url),
        ("input_schema", input_schema, validate_schema),
    ):
        try:
            validate(value)
        except ValidationError as error:
            raise ValidationError({field: error}) from None
    source = source or _source_for(url)
    binding = _binding(method, url, source=source, schema=input_schema)
    tool = Tool(source=source, name=name, description=description, read_only=read_only)
    tool.input_schema, tool.binding = input_schema, binding
    tool.sends_outside = takes_address(input_schema)
    taken = set(source.tools.values_list("name_at_source", flat=True))
    tool.name_at_source = free_name(name, taken=taken, salt=name)
    tool.full_clean()
    vars(tool)["_history_user"] = by
    tool.save()
    tool.groups.add(*groups)
    return tool


def _binding(method: str, url: str, *, source: Source, schema: Schema) -> dict[str, Any]:
    parts, base = urlsplit(url), urlsplit(source.url).path.rstrip("/")
    if method not in METHODS:
        raise ValidationError({"method": f"Use one of {', '.join(METHODS)}."})
    if not traits_of(source).from_document:
        raise ValidationError({"source": f"{source.name} doesn't make HTTP calls."})
    if origin(url) != origin(source.url) or not f"{parts.path}/".startswith(f"{base}/"):
        raise ValidationError({"url": f"It must be under the source's URL, {source.url}"})
    if PLACEHOLDER.search(parts.query):
        raise ValidationError({"url": "Only the path takes {names}. Leave them out of the query."})
    for name in PLACEHOLDER.findall(parts.path):
        if name not in schema.get("required", []):
            raise ValidationError({"url": f"{{{name}}} must be a required argument in the schema."})
    for name in parse_qs(parts.query):
        if method not in WITH_BODY and name in schema.get("properties", {}):
            raise ValidationError({"url": f"{name} is an argument, so leave it out of the query."})
    path = parts.path.removeprefix(base) + (f"?{parts.query}" if parts.query else "")
    return {"method": method, "path": path} | ({"body": JSON} if method in WITH_BODY else {})


def _source_for(url: str) -> Source:
    """Hand-made endpoints on one host share a source, and so its credential."""
    host = origin(url)
    name = portable_name(urlsplit(url).netloc.lower())
    others = Source.objects.exclude(kind="http", url=host).values_list("name", flat=True)
    name = free_name(name, taken=set(others), salt=host)
    return Source.objects.get_or_create(name=name, kind="http", url=host)[0]
