"""Admins' bulk edits, grants and deletions of tools. No sync undoes them.

Each leaves a line in the history of every tool that it changes.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import QuerySet

from tools.models import DeletedTool, RegistryVersion, Source, Tool, User
from tools.models.following import IDENTIFYING, follow_edits
from tools.schemas.addresses import takes_address
from tools.signals import announce_change

BATCH = 500
# A source has a say in these fields too, so an admin's value is also kept in `Tool.overrides`.
DEFINITION = ("description", "input_schema", "binding")
SWITCHES = ("enabled", "read_only", "sends_outside", "warm")
# Only admins set these.
SETTINGS = (
    "pinned",
    "hidden_fields",
    "look_up",
    "timeout_seconds",
    "result_cap",
    "calls_per_minute",
    "price_per_call",
)


class Edit(NamedTuple):
    tool: Tool
    chosen: dict[str, Any]
    dropped: dict[str, Any]  # Choices to forget, with the values that their fields go back to.


def lock_registry() -> None:
    """Lock the registry against other writers until the current transaction ends."""
    RegistryVersion.objects.select_for_update().first()


@transaction.atomic
def override(tools: QuerySet[Tool], *, by: User | None, **values: Any) -> int:
    """Set fields on tools as admin choices that syncs keep. Returns how many tools changed."""
    lock_registry()
    rows = list(_by_id(tools).prefetch_related("source"))
    changed = [tool for tool in rows if _apply_choices(tool, values)]
    _save_choices(rows, values)
    return _add_history(changed, by=by)


def override_each(edits: list[Edit], *, by: User | None) -> int:
    """Apply different admin edits to each tool, and return how many tools changed.

    The tools must have been read under `lock_registry`.
    """
    fields, changed = set[str](), []
    for tool, chosen, dropped in edits:
        fields |= {*chosen, *dropped}
        if _apply_choices(tool, dropped | chosen):
            changed.append(tool)
        tool.overrides = {f: value for f, value in tool.overrides.items() if f not in dropped}
    _save_choices([edit.tool for edit in edits], fields)
    return _add_history(changed, by=by)


@transaction.atomic
def follow_source(tools: QuerySet[Tool], *, by: User | None) -> int:
    """Reset tools' descriptions, schemas and bindings to the source's. Returns how many."""
    lock_registry()
    edited = [t for t in _by_id(tools) if t.as_listed and t.overrides.keys() & DEFINITION]
    for tool in edited:
        _apply_choices(tool, {field: tool.as_listed[field] for field in DEFINITION})
    _save_choices(edited, DEFINITION)
    return _add_history(edited, by=by, reason="Follows its source again")


@transaction.atomic
def grant(tools: QuerySet[Tool], *, holder: Group | User, by: User | None) -> int:
    """Grant the tools to a group or user, and return how many of them were newly granted."""
    changed = _by_id(tools.exclude(pk__in=holder.tools.all()))
    ids = list(changed.values_list("pk", flat=True))
    holder.tools.add(*ids)
    if isinstance(holder, Group):
        holder.revoked_tools.remove(*ids)
    return _add_history(changed.defer("as_listed"), by=by, reason=f"Granted to {_named(holder)}")


@transaction.atomic
def revoke(tools: QuerySet[Tool], *, holder: Group | User, by: User | None) -> int:
    """Revoke the tools from a group or user, and return how many of them were revoked.

    A group that is left with none of a source's tools also stops getting its new ones.
    """
    changed = _by_id(tools.filter(pk__in=holder.tools.all()))
    ids = list(changed.values_list("pk", flat=True))
    holder.tools.remove(*ids)
    if isinstance(holder, Group):
        holder.revoked_tools.add(*ids)
        touched = Source.objects.filter(pk__in=changed.values("source"))
        emptied = touched.exclude(pk__in=holder.tools.filter(enabled=True).values("source"))
        holder.sources.remove(*emptied)
    return _add_history(changed.defer("as_listed"), by=by, reason=f"Revoked from {_named(holder)}")


@transaction.atomic
def delete(tools: QuerySet[Tool]) -> None:
    """Delete tools, and keep syncs from adding them again."""
    lock_registry()
    tools = _by_id(tools)
    listed = (tool for tool in tools if tool.as_listed)
    DeletedTool.objects.bulk_create(
        (
            DeletedTool(
                source_id=tool.source_id,
                name_at_source=tool.name_at_source,
                request=tool.listed_request,
            )
            for tool in listed
        ),
        batch_size=BATCH,
        ignore_conflicts=True,
    )
    tools.delete()


def bulk_save_tools(tools: list[Tool], fields: set[str]) -> None:
    """Save the given fields of many existing tools in bulk."""
    # An upsert, since bulk_update builds a CASE for every row and field.
    Tool.objects.bulk_create(
        tools, batch_size=BATCH, update_conflicts=True, unique_fields=["id"], update_fields=fields
    )


def _save_choices(tools: list[Tool], fields: Iterable[str]) -> None:
    """Save admins' edits of these fields in bulk, and update the rules that name the tools."""
    if IDENTIFYING.intersection(fields):
        follow_edits(tools)  # A bulk write sends no signal.
    bulk_save_tools(tools, {"overrides", "sends_outside", "warm", "held_because", *fields})
    announce_change()


def _apply_choices(tool: Tool, values: dict[str, Any]) -> bool:
    """Apply an admin's values to a tool in memory, as overrides. Return whether it changed."""
    for field, value in values.items():
        if field in DEFINITION and tool.as_listed.get(field) == value:
            tool.overrides.pop(field, None)
        elif field in (*DEFINITION, *SWITCHES):
            tool.overrides[field] = value
    wanted = dict(values)
    if "enabled" in values:
        wanted["held_because"] = ""
    if tool.is_gone:
        wanted["enabled"] = False
    if not wanted.get("read_only", tool.read_only):
        wanted["warm"] = False
    unstated = tool.as_listed.get("open_world_hint") is None
    if unstated and takes_address(values.get("input_schema")):
        wanted["sends_outside"] = tool.overrides.get("sends_outside", True)
    changed = any(getattr(tool, field) != value for field, value in wanted.items())
    for field, value in wanted.items():
        setattr(tool, field, value)
    return changed


def _by_id(tools: QuerySet[Tool]) -> QuerySet[Tool]:
    """Return a queryset of the tools that match now, by id, so that updates can't shrink it."""
    return Tool.objects.filter(pk__in=list(tools.values_list("pk", flat=True)))


def _named(holder: Group | User) -> str:
    return f"{holder._meta.verbose_name} {str(holder)[:80]}"


def _add_history(tools: list[Tool] | QuerySet[Tool], *, by: User | None, reason: str = "") -> int:
    options = {"default_user": by, "default_change_reason": reason}
    return len(Tool.history.bulk_history_create(tools, BATCH, update=True, **options))
