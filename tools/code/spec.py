"""The name, description and schema of the built-in `run_code` tool."""

from django.conf import settings

from tools.models import Tool
from tools.schemas.spec import ToolSpec

# It joins every request, so each word is paid for in every round.
RUN_CODE = ToolSpec(
    "run_code",
    "Run Python (standard library; no files or network) to total, filter, join or page through "
    "data. Answers with what is printed and the last expression. result_N (parsed JSON or text) "
    "and file_N (text, or a spreadsheet's {sheet: rows}) are variables; others don't persist. "
    "call(name, arguments) runs a tool that needs no approval and returns its whole result; "
    "headers() then has its paging headers, lower-cased. For many writes, propose(name, arguments) "
    "each: the user approves them together. save(name, text) gives the user a file; "
    "for .xlsx, give rows or {sheet: rows}.",
    {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)
# Read-only, since nothing that needs approval runs from code.
CODE_TOOL = Tool(name=RUN_CODE.name, input_schema=RUN_CODE.schema, read_only=True)


def code_tools() -> dict[str, Tool]:
    """Return `{"run_code": tool}` for the gate's built-in tools, or {} if it is turned off."""
    return {CODE_TOOL.name: CODE_TOOL} if settings.TOOLCRIB_RUN_CODE else {}
