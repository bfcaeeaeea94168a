"""A source's `overrides`: what admins chose for its tools."""

from collections import defaultdict
from typing import Any

from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.rows import same, save_changes
from assistant.configuration.schema import OverrideEntry, export_entry
from assistant.configuration.sources.source_tools import (
    SourceTools,
    fill_binding,
    hide_binding,
    name_in_file,
)
from assistant.configuration.variables import RowVariables
from tools.importing.endpoints import check_path_arguments
from tools.models import Tool
from tools.registry import editing
from tools.schemas.addresses import takes_address
from tools.schemas.names import portable_name

_DEFAULTS = {field: getattr(Tool(), field) for field in (*editing.SWITCHES, *editing.SETTINGS)}


def export_overrides(tools: SourceTools, variables: RowVariables) -> list[dict[str, Any]]:
    """Export admins' overrides of these tools, with one entry for all that have the same ones."""
    entries: dict[str, dict[str, Any]] = {}
    for tool in tools.current:
        chosen = _overridden(tool)
        if tool.as_listed and tool.name != (plain := portable_name(tool.name_at_source)):
            # A second copy of one service has this prefix on every tool.
            prefix = f"{tool.source}_"
            chosen["name"] = f"{prefix}*" if tool.name == prefix + plain else tool.name
        if "binding" in chosen:
            chosen["binding"] = hide_binding(tool, chosen["binding"], variables)
        if chosen:
            entry = entries.setdefault(
                repr(chosen), export_entry(OverrideEntry, tools=[], **chosen)
            )
            entry["tools"].append(name_in_file(tool))
    return list(entries.values())


def apply_overrides(
    entries: list[OverrideEntry], tools: SourceTools, variables: RowVariables
) -> None:
    """Apply the file's overrides to a source's tools, and reset all other overrides but names."""
    wanted: dict[Tool, dict[str, Any]] = defaultdict(dict)
    names: dict[Tool, tuple[int, str]] = {}
    for position, entry in enumerate(entries):
        with at("overrides", position):
            values = {f: v for f, v in entry.values(without={"tools"}).items() if v is not None}
            for tool in tools.find(entry.tools, key="tools"):
                if entry.name:
                    values["name"] = entry.name.replace("*", portable_name(tool.name_at_source))
                if entry.binding is not None:
                    with at("binding"):
                        values["binding"] = fill_binding(tool, entry.binding, variables)
                _check(tool, values, earlier=wanted[tool])
                wanted[tool] |= values
                if name := wanted[tool].pop("name", None):
                    names[tool] = position, name
    with at("overrides"):
        edits = [edit for tool in tools.current if (edit := _edit(tool, wanted[tool]))]
    if edits:
        editing.override_each(edits, by=None)
    # A tool gives its name up before another takes it.
    taken_over = {name for _, name in names.values()}
    for tool in sorted(names, key=lambda tool: tool.name not in taken_over):
        position, name = names[tool]
        with at("overrides", position):
            save_changes(tool, {"name": name})


def _as_imported(tool: Tool) -> dict[str, Any]:
    """The default values of the tool's editable fields, as a fresh import would set them."""
    if not (said := tool.as_listed):
        return _DEFAULTS | {"sends_outside": takes_address(tool.input_schema)}
    read_only = bool(said.get("read_only_hint")) and tool.source.trust_hints
    switches = {"read_only": read_only, "warm": read_only and tool.source.warm}
    switches["sends_outside"] = bool(said.get("sends_outside"))
    return {field: said[field] for field in editing.DEFINITION} | _DEFAULTS | switches


def _overridden(tool: Tool) -> dict[str, Any]:
    """The tool's field values that differ from a fresh import's, or that an admin set."""
    return {
        field: getattr(tool, field)
        for field, usual in _as_imported(tool).items()
        if getattr(tool, field) != usual or _is_set_by_admin(tool, field)
    }


def _is_set_by_admin(tool: Tool, field: str) -> bool:
    return bool(tool.as_listed) and field in editing.SWITCHES and field in tool.overrides


def _check(tool: Tool, values: dict[str, Any], *, earlier: dict[str, Any]) -> None:
    for field, value in values.items():
        with at(field):
            if field in earlier and not same(value, earlier[field]):
                raise Mistake(f"An earlier override gives {name_in_file(tool)} another value.")
            if not tool.as_listed and field in ("name", *editing.DEFINITION):
                raise Mistake(f"{tool} is made by hand, so change this under endpoints.")
            if not same(value, getattr(tool, field)):
                Tool._meta.get_field(field).clean(value, tool)  # type: ignore[union-attr]
    if "input_schema" in values:
        binding = values.get("binding", tool.binding)
        check_path_arguments(binding, values["input_schema"], field="input_schema")


def _edit(tool: Tool, wanted: dict[str, Any]) -> editing.Edit | None:
    usual = _as_imported(tool)
    values = {
        field: value
        for field, value in wanted.items()
        if not same(value, getattr(tool, field))
        or (tool.as_listed and field in editing.SWITCHES and field not in _overridden(tool))
    }
    # A switch that a sync has left on the safe side is no admin's choice, so it stays.
    dropped = {
        field: usual[field]
        for field in _overridden(tool).keys() - wanted.keys()
        if field in tool.overrides or field in editing.SETTINGS or not tool.as_listed
    }
    if wanted.get("warm") and not (dropped | values).get("read_only", tool.read_only):
        raise Mistake(f"Only a read-only tool can be warmed, and {name_in_file(tool)} is not one.")
    return editing.Edit(tool, values, dropped) if values or dropped else None
