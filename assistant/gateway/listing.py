"""The tools that a client is shown: four small ones, or with `?list=all` the permitted ones."""

import json
from collections.abc import Mapping
from typing import Any

from mcp import types

from assistant.gateway.clients import Client
from selection.directory import directory_of, notes_on
from selection.finding import FIND_TOOLS, find_tools
from tools import db
from tools.calls.execution import Result
from tools.calls.gate import Origin
from tools.code.spec import CODE_TOOL, RUN_CODE, code_tools
from tools.models import Call, Tool
from tools.permissions import Permitted
from tools.schemas.spec import CHARACTERS_PER_TOKEN
from tools.text import compact

PAGE = 1000
# Claude Code cuts a tool's description at 2,048 characters.
OVERVIEW_TOKENS = 400
# Codex drops every description from a schema that is longer than this.
SCHEMA_BYTES = 5000

INSTRUCTIONS = (
    "Toolcrib holds the tools of the user's team. Look here before saying that something can't be "
    "done. A call that changes something waits for approval: show the user its url, and then get "
    "the outcome with call_result. You can't approve it yourself."
)
FINDER = Tool(
    name=FIND_TOOLS.name,
    description="Get the descriptions and argument schemas of tools, to run with call_tool. Give "
    "exact names, or a query saying what they should do, or a group to list. Give nothing for the "
    "whole directory.",
    input_schema=FIND_TOOLS.schema,
    read_only=True,
)
CALL_TOOL = Tool(
    name="call_tool",
    description="Run a tool, with arguments that fit the schema from find_tools. If the answer's "
    'state is "waiting", it has not run: ask the user to approve it at the url, and then give the '
    "id to call_result.",
    input_schema={
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["name"],
    },
)
CALL_RESULT = Tool(
    name="call_result",
    description='Get the outcome of a call whose state was "waiting" or "running". It waits a '
    'while, and can be repeated. "waiting" means that the user must approve the call at its url, '
    "so show them the url first.",
    input_schema={"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
    read_only=True,
)


def built_in() -> dict[str, Tool]:
    """Return `find_tools` and, if it is turned on, `run_code`, by name.

    Their calls are checked and logged like any other tool's.
    """
    return {FINDER.name: FINDER, **code_tools()}


def page(client: Client, *, after: str | None) -> types.ListToolsResult:
    """Answer `tools/list`. With `?list=all`, give the page of tools that follows `after`."""
    permitted = client.origin.permitted()
    if not permitted.tools:
        explained = _listed(FINDER, description=why_no_tools(client.origin))
        return types.ListToolsResult(tools=[] if client.lists_all else [explained])
    if not client.lists_all:
        ours = map(_listed, (CALL_TOOL, CALL_RESULT, *code_tools().values()))
        return types.ListToolsResult(tools=[_finder(permitted), *ours])
    tools = {**code_tools(), **permitted.tools, CALL_RESULT.name: CALL_RESULT}
    tools |= renamed(permitted)
    names = sorted(name for name in tools if name > (after or ""))
    return types.ListToolsResult(
        tools=[_listed(tools[name], name=name) for name in names[:PAGE]],
        next_cursor=names[PAGE - 1] if names[PAGE:] else None,
    )


def renamed(permitted: Permitted) -> dict[str, Tool]:
    """Return any permitted tool that is named `call_result`, by the name that `?list=all` gives it.

    The built-in one keeps the name, since the answer to every waiting call refers to it.
    """
    name = CALL_RESULT.name
    if (tool := permitted.tools.get(name)) is None:
        return {}
    while name in permitted.tools:
        name = f"site_{name}"
    return {name: tool}


def why_no_tools(origin: Origin) -> str:
    """Return a message that explains why the MCP client has no tools, or "" if it has some."""
    permitted = origin.permitted()
    if permitted.tools:
        return ""
    if origin.assistant_id is not None and not permitted.assistant:
        return (
            "There are no tools: no assistant of the user's matches this client's token or address."
        )
    if not permitted.tools_on:
        return "There are no tools: the user has turned them off in Toolcrib's preferences."
    return "There are no tools: an admin of Toolcrib has yet to grant the user any."


async def find(arguments: Mapping[str, Any], origin: Origin) -> Result:
    """Run `find_tools` for an MCP client, and return the matching tools' schemas as text.

    Tools can't be added to a client's list, so the result itself must describe them.
    """
    permitted = await db.run(origin.permitted)
    if not any(arguments.values()):
        return Result(Call.State.DONE, directory_of(permitted).text())
    found = await find_tools(permitted=permitted, **arguments)
    lines = [*map(describe, found.tools), *found.notes, notes_on(found.tools)]
    return Result(Call.State.DONE, db.storable("\n".join(filter(None, lines))))


def describe(tool: Tool) -> str:
    """Return the tool's name, description and schema as one line of JSON."""
    spec = tool.spec
    return compact({"name": spec.name, "description": spec.description, "inputSchema": spec.schema})


def _finder(permitted: Permitted) -> types.Tool:
    """Build the MCP definition of `find_tools`, which includes a directory of the user's tools.

    A short directory goes in its description, and a longer one in its schema.
    """
    directory, schema = directory_of(permitted), FIND_TOOLS.schema
    overview = directory.text(OVERVIEW_TOKENS)
    finder = _listed(FINDER, description=f"{FINDER.description}\nThe tools, by group:\n{overview}")
    for tokens in range(SCHEMA_BYTES // CHARACTERS_PER_TOKEN, OVERVIEW_TOKENS, -100):
        if (longer := directory.text(tokens)) == overview:
            break
        names = schema["properties"]["names"] | {"description": f"Any of these:\n{longer}"}
        fuller = schema | {"properties": schema["properties"] | {"names": names}}
        if len(json.dumps(fuller)) <= SCHEMA_BYTES:
            finder.input_schema = fuller
            break
    return finder


def _listed(tool: Tool, *, name: str = "", description: str = "") -> types.Tool:
    spec = RUN_CODE if tool is CODE_TOOL else tool.spec
    return types.Tool(
        name=name or tool.name,
        description=description or spec.description,
        input_schema=spec.schema if tool.pk else tool.input_schema,
        annotations=_annotations(tool),
    )


def _annotations(tool: Tool) -> types.ToolAnnotations:
    """Return the hints that the tool's source gave, corrected by what the site has decided."""
    hints = dict(tool.as_listed.get("annotations", {}))
    if tool.as_listed.get("read_only_hint") and not tool.read_only:  # They describe a read.
        hints = {"title": hints.get("title")}
    hints["readOnlyHint"] = tool.read_only
    hints["openWorldHint"] = tool.sends_outside or tool.as_listed.get("open_world_hint")
    return types.ToolAnnotations.model_validate(hints)
