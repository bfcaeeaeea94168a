"""Creating and editing hand-made tools, each of which calls one HTTP endpoint."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from tools.credentials import origin
from tools.credentials.addresses import store_keys, stored_keys
from tools.credentials.recognition import public_host, split_keys
from tools.models import Credential, Rule, Source, Tool, User
from tools.models.source import validate_url
from tools.models.tool import PLACEHOLDER, request_key
from tools.registry import editing
from tools.registry.policies import deleted_tools, withholding_note
from tools.schemas.addresses import takes_address
from tools.schemas.names import free_name, portable_name
from tools.schemas.validation import validate_schema
from tools.schemas.walk import Schema
from tools.sources.http.request import JSON

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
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
    by: User | None = None,
    save_secrets: Callable[[Source], None] | None = None,
) -> Tool:
    """Create a tool that calls one URL, adding a source for the URL's host if there is none.

    `{id}` in the path is filled from that argument. The others go in the body or the query.
    """
    for field, value, validate in (
        ("url", url, validate_url),
        ("input_schema", input_schema, validate_schema),
    ):
        try:
            validate(value)
        except ValidationError as error:
            raise ValidationError({field: error}) from None
    binding = binding_for(method, url, schema=input_schema)
    source = _shared_source(url) or _new_source(origin(url))
    if save_secrets:
        save_secrets(source)
    store_keys(source, split_keys(url)[1])
    tool = Tool(source=source, name=name, description=description, read_only=read_only)
    tool.input_schema, tool.binding = input_schema, binding
    tool.sends_outside = takes_address(input_schema)
    taken = set(source.tools.values_list("name_at_source", flat=True))
    tool.name_at_source = free_name(name, taken=taken, salt=name)
    tool.full_clean()
    vars(tool)["_history_user"] = by
    tool.save()
    tool.groups.add(*groups)
    inherit_rules(tool)
    return tool


def is_hand_made(tool: Tool) -> bool:
    return tool.source.kind == "http" and not tool.as_listed and "method" in tool.binding


def url_of(tool: Tool) -> str:
    """The full URL of a hand-made tool: its source's address and its own path."""
    return f"{tool.source.url.partition('?')[0].rstrip('/')}{tool.binding['path']}"


@transaction.atomic
def move_endpoint(tool: Tool, *, method: str, url: str, by: User | None) -> list[str]:
    """Change a hand-made tool's method or URL, keeping its rules. Returns notes for the admin.

    It keeps its credential on the same host. A secret never follows it to another.
    """
    editing.lock_registry()
    old = Source.objects.get(pk=tool.source_id)
    source = _source_after_move(tool, old, url)
    binding = binding_for(method, url, schema=tool.input_schema)
    binding["path"] = binding["path"].removeprefix(urlsplit(source.url).path.rstrip("/"))
    store_keys(source, split_keys(url)[1])
    if source != old and old.variable_names:  # So that exports go on hiding the keys in its path.
        source.variable_names = old.variable_names | source.variable_names
        source.save(update_fields=["variable_names"])
    taken = set(source.tools.exclude(pk=tool.pk).values_list("name_at_source", flat=True))
    name = free_name(tool.name_at_source, taken=taken, salt=tool.name)
    this = Tool.objects.filter(pk=tool.pk)
    editing.override(this, by=by, binding=binding, source=source, name_at_source=name)
    notes = inherit_rules(this.get())
    if source != old:
        notes.append(f"{tool} is now in the source {source}, and is still under its rules.")
    if origin(url) != origin(old.url) and Credential.objects.filter(source=old).exists():
        notes.append(f"No secret follows a tool to another host. Check the credential of {source}.")
    return notes


def inherit_rules(tool: Tool) -> list[str]:
    """Apply to a tool the rules of any tool with the same method and path. Returns notes."""
    request, rules = request_key(tool.binding), list(Rule.objects.all())
    others = [*tool.source.tools.exclude(pk=tool.pk), *deleted_tools(tool.source)] if rules else []
    twins = [other for other in others if request_key(other.binding) == request]
    following = [rule for rule in rules if [twin for twin in twins if rule.follow(twin, tool)]]
    for rule in following:
        rule.save()
    notes = [f"{tool} is under the rule {rule}, which covers the same URL." for rule in following]
    return [*notes, *filter(None, (withholding_note(rule, [tool]) for rule in rules))]


def _source_after_move(tool: Tool, old: Source, url: str) -> Source:
    """Choose or create the source that a tool belongs to once its URL changes."""
    is_same_host, base = origin(old.url) == origin(url), urlsplit(old.url).path.rstrip("/")
    is_under = is_same_host and f"{urlsplit(url).path}/".startswith(f"{base}/")
    is_alone = not (old.document_url or old.tools.exclude(pk=tool.pk).exists())
    if is_under and (is_alone or _can_share(old, url)):
        return old
    if not is_same_host and (shared := _shared_source(url)):
        return shared
    source = Source.objects.get(pk=old.pk)
    source.url = old.url if is_under else origin(url)
    if is_alone:
        source.save()
        return source
    source = _new_source(source.url, config=old.config)
    if credential := Credential.objects.filter(source=old).first():
        personal = list(credential.personal.all())
        credential.pk, credential.source = None, source
        credential.save()  # Its secrets are tied to their host, so they open only on the same one.
        for secret in personal if is_same_host else ():
            secret.pk, secret.credential = None, credential
            secret.save()
    return source


def binding_for(method: str, url: str, *, schema: Schema) -> dict[str, Any]:
    """Build a tool's binding (method, path, body type) from a URL, leaving out API keys."""
    if method not in METHODS:
        raise ValidationError({"method": f"Use one of {', '.join(METHODS)}."})
    if PLACEHOLDER.search(urlsplit(url).query):
        raise ValidationError({"url": "Only the path takes {names}. Leave them out of the query."})
    for name in parse_qs(urlsplit(url).query):
        if method not in WITH_BODY and name in schema.get("properties", {}):
            raise ValidationError({"url": f"{name} is an argument, so leave it out of the query."})
    parts = urlsplit(split_keys(url)[0])
    path = parts.path + (f"?{parts.query}" if parts.query else "")
    binding = {"method": method, "path": path} | ({"body": JSON} if method in WITH_BODY else {})
    check_path_arguments(binding, schema, field="url")
    return binding


def check_path_arguments(binding: dict[str, Any], schema: Schema, *, field: str) -> None:
    """Raise ValidationError unless the schema requires every {argument} in the path."""
    for name in PLACEHOLDER.findall(binding.get("path", "")):
        if name not in schema.get("required", []):
            why = f"{{{name}}} is in the URL, so it must be a required argument in the schema."
            raise ValidationError({field: why})


def _shared_source(url: str) -> Source | None:
    """Find an existing source of hand-made tools that a tool with this URL can be added to."""
    for source in Source.objects.filter(kind="http").order_by("pk"):
        is_bare = source.url == origin(url) and not source.document_url
        listed = source.tools.values_list("as_listed", flat=True)
        if is_bare and _can_share(source, url) and not any(listed):
            return source
    return None


def is_named_after_a_key(source: Source) -> bool:
    """Whether the source's name reveals an API key that is part of its URL's host name."""
    host = urlsplit(source.url).netloc
    return host != public_host(source.url) and portable_name(host.lower())[:50] in source.name


def _new_source(url: str, **fields: Any) -> Source:
    taken = set(Source.objects.values_list("name", flat=True))
    name = free_name(
        portable_name(public_host(url).lower() or "http"), taken=taken, salt=origin(url)
    )
    return Source.objects.create(name=name, kind="http", url=url, **fields)


def _can_share(source: Source, url: str) -> bool:
    """Whether the URL has the source's host, and no API key that conflicts with the source's."""
    stored, keys = stored_keys(source), split_keys(url)[1]
    is_same_host = origin(source.url) == origin(url)
    return is_same_host and all(stored.get(name, key) == key for name, key in keys.items())
