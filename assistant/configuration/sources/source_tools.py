"""Finding a source's tools by the names that a file gives them, and its hand-made `endpoints`."""

from typing import Any

from assistant.configuration.inline_secrets import fill_path, hide_in_path
from assistant.configuration.mistakes import Mistake, at, suggestion
from assistant.configuration.rows import same, save_changes
from assistant.configuration.schema import EndpointEntry, written
from assistant.configuration.variables import Variables
from tools.credentials.recognition import split_keys
from tools.importing.endpoints import binding_for, is_hand_made
from tools.models import Source, Tool
from tools.schemas.addresses import takes_address
from tools.schemas.names import free_name
from tools.schemas.validation import validate_schema


def key_of(tool: Tool) -> str:
    """The tool's name in a file: its source's name for it, which no rename or clash changes."""
    return tool.name_at_source if tool.as_listed else tool.name


class SourceTools:
    def __init__(self, source: Source) -> None:
        self.all = sorted(source.tools.all(), key=key_of)
        self.current = [t for t in self.all if (t.as_listed and not t.is_gone) or is_hand_made(t)]
        self.by_name = {t.name: t for t in self.all} | {key_of(t): t for t in self.all}

    def find(self, names: list[str], *, key: str) -> list[Tool]:
        """The tools that an entry lists under `key`, without those that their source dropped."""
        for position, name in enumerate(names):
            if name not in self.by_name:
                hint = suggestion(name, self.by_name)
                raise Mistake(f"This source has no tool {name}.{hint}", key, position)
        return [self.by_name[name] for name in names if not self.by_name[name].is_gone]


def export_endpoints(tools: SourceTools, variables: Variables) -> list[dict[str, Any]]:
    return [
        written(
            EndpointEntry,
            tool,
            method=tool.binding["method"],
            path=hide_in_path(tool.binding["path"], f"tool {tool} path", variables),
        )
        for tool in tools.current
        if is_hand_made(tool)
    ]


def apply_endpoint(
    source: Source, entry: EndpointEntry, variables: Variables, *, is_other_host: bool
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
        path = fill_path(entry.path, f"tool {entry.name} path", variables, stored=stored)
    entry = entry.model_copy(update={"path": path})
    values = entry.values(without={"method", "path"})
    is_moved = (entry.method, entry.path) != (tool.binding.get("method"), tool.binding.get("path"))
    if is_moved or not same(entry.input_schema, tool.input_schema):
        values["binding"] = _binding(entry)
        values["sends_outside"] = tool.sends_outside or takes_address(entry.input_schema)
    if is_moved:  # It makes another request now, so only an override can say that it only reads.
        values |= {"read_only": False, "warm": False}
    save_changes(tool, values)


def _binding(entry: EndpointEntry) -> dict[str, Any]:
    with at("input_schema"):
        validate_schema(entry.input_schema)
    url = f"https://host{entry.path}"
    if entry.path[:1] not in ("", "/", "?"):
        raise Mistake("Start the path with /. It is added to the source's URL.", "path")
    if split_keys(url)[1]:
        raise Mistake("Its query holds a key. Give that in the credential's extras_env.", "path")
    return binding_for(entry.method, url, schema=entry.input_schema)
