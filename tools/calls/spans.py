"""What the span of a call says, in OpenTelemetry's GenAI and MCP conventions."""

from tools.models import Call, Tool
from tools.tracing import Attributes

ERROR_TYPES = {Call.State.FAILED: "tool_error", Call.State.UNKNOWN: "outcome_unknown"}


def attributes_of(call: Call, tool: Tool) -> Attributes:
    """For a call that runs. Its tool exists, so the name is not one that the model made up."""
    is_mcp = bool(tool.pk) and tool.source.kind == "mcp"
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": str(call.id),
        "gen_ai.conversation.id": str(call.conversation_id or ""),
        "mcp.method.name": "tools/call" if is_mcp else None,
        "toolcrib.source": call.source_name,
        "toolcrib.channel": str(call.channel),
        "toolcrib.read_only": call.read_only,
    }
