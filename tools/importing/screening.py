"""Fetching a source's listing within a time limit, and validating its tools."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.exceptions import ValidationError

from tools.db import storable
from tools.errors import SourceError
from tools.models import Source
from tools.schemas.validation import validate_schema
from tools.sources import ListedTool, Listing, tag_slug
from tools.text import compact

MAX_NAME_CHARACTERS = 500
MAX_SCHEMA_CHARACTERS = 1_000_000


def ask(list_tools: Callable[[], Awaitable[Listing]]) -> Listing:
    """Run a source's `list_tools` from sync code, within the time limit for listings."""
    return async_to_sync(_in_time)(list_tools)


async def _in_time(list_tools: Callable[[], Awaitable[Listing]]) -> Listing:
    seconds = settings.TOOLCRIB_LISTING_SECONDS
    try:
        async with asyncio.timeout(seconds):
            return await list_tools()
    except TimeoutError:
        raise SourceError(f"The source did not list its tools within {seconds:g} s.") from None


def screen(listing: Listing, *, source: Source) -> Listing:
    """Validate and clean a listing's tools, moving each unusable one to `skipped`."""
    if len(listing.tools) > (limit := settings.TOOLCRIB_MAX_TOOLS_PER_SOURCE):
        raise SourceError(f"It lists over {limit:,} tools (TOOLCRIB_MAX_TOOLS_PER_SOURCE).")
    # Checking a schema takes about a millisecond, so none is checked twice.
    valid = {_text(schema) for schema in _schemas_last_listed(source)}
    tools: dict[str, ListedTool] = {}
    skipped = dict(listing.skipped)
    for tool in listing.tools:
        try:
            tool = _usable(tool, valid)
        except ValidationError as error:
            skipped[tool.name] = str(error.message)
            continue
        if tools.setdefault(tool.name, tool) is not tool:
            skipped[f"{tool.name} (again)"] = "An earlier tool has the same name."
    skipped = {storable(name[:200]): storable(why) for name, why in skipped.items()}
    if skipped and not tools:
        name, why = next(iter(skipped.items()))
        raise SourceError(f"None of its tools can be used. {name}: {why}")
    return Listing(list(tools.values()), skipped, tuple(map(storable, listing.notes)))


def _usable(tool: ListedTool, valid: set[str]) -> ListedTool:
    if len(tool.name) > MAX_NAME_CHARACTERS:
        raise ValidationError(f"Its name is longer than {MAX_NAME_CHARACTERS} characters.")
    try:
        text, binding = _text(tool.input_schema), _text(tool.binding)
    except (ValueError, TypeError, RecursionError) as error:
        raise ValidationError(f"Its schema is not JSON: {error}.") from None
    if len(text) > MAX_SCHEMA_CHARACTERS:
        raise ValidationError(f"Its schema is longer than {MAX_SCHEMA_CHARACTERS:,} characters.")
    schema = json.loads(text)
    if text not in valid:
        _validate(schema, valid)
        valid.add(text)
    return tool._replace(
        name=storable(tool.name),
        description=storable(tool.description).replace("\r\n", "\n").strip(),
        tag=tag_slug(storable(tool.tag)),
        input_schema=schema,
        binding=json.loads(binding),
    )


def _validate(schema: Any, valid: set[str]) -> None:
    """Validate a JSON Schema, skipping the `$defs` that `valid` lists as already checked."""
    shared = isinstance(schema, dict) and "$schema" not in schema and schema.get("$defs")
    texts = (
        {name: f"$defs {_text(s)}" for name, s in shared.items()}
        if isinstance(shared, dict)
        else {}
    )
    checked = {name: True for name, text in texts.items() if text in valid}
    try:
        validate_schema(schema | {"$defs": schema["$defs"] | checked} if checked else schema)
    except ValidationError:
        validate_schema(schema)  # A $ref may point inside one that was left out.
    valid.update(texts.values())


def _text(value: Any) -> str:
    return storable(compact(value, allow_nan=False))


def _schemas_last_listed(source: Source) -> Iterable[Any]:
    rows = source.tools.values_list("as_listed", flat=True) if source.pk else []
    return (listed["input_schema"] for listed in rows if listed)
