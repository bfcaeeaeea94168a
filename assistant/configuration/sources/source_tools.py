"""Finding a source's tools by the names that a file gives them, and its hand-made `endpoints`."""

from typing import Any

from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.rows import same, save_changes
from assistant.configuration.schema import EndpointEntry, export_entry
from assistant.configuration.variables import Mapper, RowVariables, map_json, map_url
from tools.credentials.recognition import split_keys
from tools.importing.endpoints import binding_for, inherit_rules, is_hand_made
from tools.models import Source, Tool
from tools.schemas.addresses import takes_address
from tools.schemas.names import free_name
from tools.schemas.validation import validate_schema


def name_in_file(tool: Tool) -> str:
    """The tool's name in a configuration file: its name at the source, or its own if hand-made."""
    return tool.name_at_source if tool.as_listed else tool.name


class SourceTools:
    """An index of a source's tools by the names that a configuration file may use for them."""

    def __init__(self, source: Source) -> None:
        self.all = sorted(source.tools.all(), key=name_in_file)
        self.current = [t for t in self.all if (t.as_listed and not t.is_gone) or is_hand_made(t)]
        self.by_name = {t.name: t for t in self.all} | {name_in_file(t): t for t in self.all}

    def find(self, names: list[str], *, key: str) -> list[Tool]:
        """Look up tools by name, skipping any that the source has dropped. Raises Mistake."""
        for position, name in enumerate(names):
            if name not in self.by_name:
                hint = suggestion(name, self.by_name)
                raise Mistake(f"This source has no tool {name}.{hint}", key, position)
        return [self.by_name[name] for name in names if not self.by_name[name].is_gone]


def export_endpoints(tools: SourceTools, variables: RowVariables) -> list[dict[str, Any]]:
    return [
        export_entry(
            EndpointEntry,
            tool,
            method=tool.binding["method"],
            path=_path_variables(tool.name, variables).hide(tool.binding["path"], map_url),
        )
        for tool in tools.current
        if is_hand_made(tool)
    ]


def apply_endpoint(
    source: Source, entry: EndpointEntry, variables: RowVariables, *, is_other_host: bool
) -> None:
    if source.kind != "http":
        raise Mistake("Only a source of the kind http has endpoints.")
    tool = source.tools.filter(name=entry.name).first()
    if tool is None:
        taken = set(source.tools.values_list("name_at_source", flat=True))
        own_name = free_name(entry.name, taken=taken, salt=entry.name)
        tool = Tool(source=source, name_at_source=own_name)
    elif tool.as_listed:
        raise Mistake("The source lists a tool of this name. Change it under overrides.", "name")
    with at("path"):
        stored = "" if is_other_host else tool.binding.get("path", "")
        path = _path_variables(entry.name, variables).fill_url(entry.path, stored=stored)
    entry = entry.model_copy(update={"path": path})
    values = entry.values(without={"method", "path"})
    is_moved = (entry.method, entry.path) != (tool.binding.get("method"), tool.binding.get("path"))
    if is_moved or not same(entry.input_schema, tool.input_schema):
        values["binding"] = _binding(entry)
        values["sends_outside"] = tool.sends_outside or takes_address(entry.input_schema)
    if is_moved:  # It makes another request now, so only an override can say that it only reads.
        values |= {"read_only": False, "warm": False}
    save_changes(tool, values)
    if is_moved:
        inherit_rules(tool)


def hide_binding(tool: Tool, binding: dict[str, Any], variables: RowVariables) -> dict[str, Any]:
    """Copy a tool's binding for export, with `${NAME}` for each secret in its path or headers."""
    own = _path_variables(name_in_file(tool), variables)
    mappers: dict[str, Mapper] = {"path": map_url, "headers": map_json}
    return {k: own.hide(v, mappers[k]) if k in mappers else v for k, v in binding.items()}


def fill_binding(tool: Tool, binding: dict[str, Any], variables: RowVariables) -> dict[str, Any]:
    """Copy a tool's binding, replacing each `${NAME}` in its path or headers with its value."""
    own, filled = _path_variables(name_in_file(tool), variables), dict(binding)
    if isinstance(path := binding.get("path"), str):
        filled["path"] = own.fill_url(path, stored=tool.binding.get("path", ""))
    if "headers" in binding:
        filled["headers"] = own.fill(
            binding["headers"], map_json, stored=tool.binding.get("headers")
        )
    return filled


def _path_variables(tool: str, variables: RowVariables) -> RowVariables:
    return variables._replace(label=f"tool {tool} path")


def _binding(entry: EndpointEntry) -> dict[str, Any]:
    with at("input_schema"):
        validate_schema(entry.input_schema)
    url = f"https://host{entry.path}"
    if entry.path[:1] not in ("", "/", "?"):
        raise Mistake("Start the path with /. It is added to the source's URL.", "path")
    if split_keys(url)[1]:
        raise Mistake("Its query holds a key. Give that in the credential's extras_env.", "path")
    return binding_for(entry.method, url, schema=entry.input_schema)
