"""Tracing spans and events for tool calls, in OpenTelemetry's GenAI and MCP conventions."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tools import tracing
from tools.models import Call, Tool

ERROR_TYPES = {Call.State.FAILED: "tool_error", Call.State.UNKNOWN: "outcome_unknown"}


@contextmanager
def executing(call: Call, tool: Tool) -> Iterator[Callable[[Call.State], None]]:
    """Open a tracing span for a call, and yield a function that records its final state."""
    with tracing.span(f"execute_tool {tool.name}") as span:

        def note_state(state: Call.State) -> None:
            if span and state in ERROR_TYPES:
                tracing.mark_failed(span, ERROR_TYPES[state])

        if span:
            tracing.describe(span, _attributes_of(call, tool))
        yield note_state


def _attributes_of(call: Call, tool: Tool) -> tracing.Attributes:
    is_mcp = bool(tool.pk) and tool.source.kind == "mcp"
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": str(call.id),
        "gen_ai.conversation.id": str(call.workspace.conversation_id or ""),
        "mcp.method.name": "tools/call" if is_mcp else None,
        "toolcrib.source": call.source_name,
        "toolcrib.channel": str(call.channel),
        "toolcrib.read_only": call.read_only,
    }


def note_unsent(calls: Iterable[Call]) -> None:
    """Add an event to the current tracing span for each call that is waiting or refused."""
    if span := tracing.current_span():
        for call in calls:
            if call.state != Call.State.RUNNING:
                # Without a tool, the name may be one that the model made up.
                named = {"gen_ai.tool.name": call.name} if call.tool_id else {}
                attributes = {"gen_ai.tool.call.id": str(call.id), **named}
                span.add_event(f"toolcrib.call.{call.state}", attributes)
