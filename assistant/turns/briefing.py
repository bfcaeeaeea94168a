"""What a model is told beyond the admins' prompts: its user, its tools and the page's formats."""

from dataclasses import replace

from assistant.models import Conversation
from selection.directory import directory_of
from selection.finding import FIND_TOOLS
from tools.models import Tool, User
from tools.permissions import Permitted
from tools.schemas.spec import ToolSpec
from tools.text import compact

APPROVALS = (
    "When you call a tool marked [Needs approval], the user is shown the call to approve, so don't "
    "ask them first."
)
FORMATS = (
    "The page shows no HTML, LaTeX or Mermaid. Link a file by its handle, as [name](file_N), or "
    "show an image as ![name](file_N). If a chart helps, write a ```chart block: a line "
    '"bar: Title" (or line, pie), then CSV with a header, labels first and plain numbers, or just '
    "a CSV file's handle."
)
CLIENT_FORMATS = (
    "The user reads you in another application, so write plain Markdown and never link a file's "
    "handle. Links to new files, and to calls that need approval, are added below your answer for "
    "you. The user can approve a call only at its link, and not by saying so."
)
CLIENT_PROMPT = "The user's application adds the following. Where it conflicts, the above holds."


def about_formats(conversation: Conversation) -> str:
    """The system prompt's paragraph on how to format answers, for this kind of conversation.

    A client's task, such as a title, sets its own format and gets none.
    """
    if conversation.kind == Conversation.Kind.TASK:
        return ""
    return CLIENT_FORMATS if conversation.kind == Conversation.Kind.CLIENT else FORMATS


def from_client(conversation: Conversation) -> str:
    """The system message that a /v1 client sent, if any, marked as second to the admins'."""
    return conversation.client_prompt and f"{CLIENT_PROMPT}\n\n{conversation.client_prompt}"


def about_user(user: User) -> str:
    """The line of the system prompt that gives the user's name, username and email.

    They are written as JSON, since a user may choose their own name.
    """
    details = {"name": user.get_full_name(), "username": user.username, "email": user.email}
    return f"Your user: {compact({key: value for key, value in details.items() if value})}"


def about_tools(permitted: Permitted) -> list[str]:
    """The system prompt's paragraphs on approvals and on the user's sources, if they have tools."""
    return [APPROVALS, directory_of(permitted).notes] if permitted.tools else []


def marked_spec(tool: Tool) -> ToolSpec:
    """The tool's definition for the model, marked if its calls need, or may need, approval."""
    if not tool.read_only or tool.approvers:
        mark = "[Needs approval]"
    elif tool.sends_outside:
        mark = "[May need approval]"
    else:
        return tool.spec
    return replace(tool.spec, description=f"{tool.spec.description} {mark}".lstrip())


def finder_spec(directory: str) -> ToolSpec:
    """The definition of the `find_tools` tool, with the directory of all tools inside it."""
    properties = FIND_TOOLS.schema["properties"]
    names = properties["names"] | {"description": directory}
    schema = FIND_TOOLS.schema | {"properties": properties | {"names": names}}
    return replace(FIND_TOOLS, schema=schema)
