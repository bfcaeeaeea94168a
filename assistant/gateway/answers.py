"""A call's outcome as an MCP result.

Claude Code and VS Code hide a result's text from the model if it also has structured content. So
that is sent only for a call that has not ended, or when the tool's own MCP server gave some.
"""

import base64
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.files.storage import default_storage
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent

from assistant.gateway import listing
from tools import db
from tools.calls import approvals
from tools.calls.files import ItemRecord
from tools.calls.gate import Origin
from tools.calls.inbox import statuses_of
from tools.models import Call, StoredItem
from tools.results.parts import in_thread
from tools.text import compact

logger = logging.getLogger(__name__)

IMAGE_BYTES = 8_000_000  # In one result.
ERASED = "The call has ended, and its result is no longer kept."


def error(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=True)


def running(call: Call) -> CallToolResult:
    return _pending({"state": "running", "id": str(call.pk)}, "It is still running.")


def _waiting(call: Call) -> CallToolResult:
    fields = {"state": "waiting", "id": str(call.pk), "url": approvals.link_to(call)}
    status = statuses_of([call])[call.pk]
    if status.problem:
        fields["note"] = status.problem
    elif status.approvers:
        user = "The user has confirmed it" if call.confirmed_at else "The user must confirm it"
        fields["note"] = f"{user}. Then someone in {' and '.join(status.approvers)} decides."
    return _pending(fields, "It has not run. Show the user the url, where it waits for approval.")


def _plan_waiting(run: Call) -> CallToolResult:
    fields = {"state": "waiting", "id": str(run.pk), "url": f"{settings.TOOLCRIB_URL}/approvals/"}
    advice = f"The code proposed {run.proposals} calls, and none has run. Show the user the url."
    return _pending(fields, advice)


def _pending(fields: dict[str, str], advice: str) -> CallToolResult:
    text = f"{compact(fields)}\n{advice} Get the outcome with call_result."
    return CallToolResult(content=[TextContent(text=text)], structured_content=fields)


def of_invalid(call: Call, origin: Origin) -> CallToolResult:
    """Answer an invalid call with the reason and the schema, which the model may not have read."""
    if call.tool_id and (tool := origin.permitted().tools.get(call.name)):
        return error(f"{call.result}\nThe tool is: {listing.describe(tool)}")
    return error(listing.why_no_tools(origin) or call.result)


async def of(call: Call, *, preface: str = "") -> CallToolResult:
    """Build the MCP result for a call: a note that it waits or runs, or else its text and files."""
    if call.proposed or (call.proposals and call.state == Call.State.WAITING):
        return _plan_waiting(call)
    if call.state == Call.State.WAITING:
        return await db.run(_waiting, call)
    if call.state == Call.State.RUNNING:
        return running(call)
    files: list[ItemRecord] = [
        item
        for item in call.stored
        if (item["role"], item["kind"]) == ("returned", StoredItem.Kind.FILE)
    ]
    ran = db.storable(compact(call.arguments)) if call.edited and call.arguments else ""
    edit = ran and f"[The user changed the arguments to {ran}]"
    links = (
        f"[The user's link to {file['handle']}: "
        f"{settings.TOOLCRIB_URL}/api/attachments/{file['id']}/]"
        for file in files
    )
    text = "\n".join(filter(None, [preface, edit, call.result or ERASED, *links]))
    content: list[ContentBlock] = [TextContent(text=text)]
    if images := [file for file in files if file["sent_type"].startswith("image/")]:
        content += await in_thread(lambda: _shown(images), user_id=call.user_id)
    result = CallToolResult(content=content, is_error=call.state != Call.State.DONE)
    if not (preface or edit) and (structured := _structured_content(call)) is not None:
        result.structured_content = structured  # Or it would hide what those say.
    return result


def _structured_content(call: Call) -> dict[str, Any] | None:
    """Return the `structuredContent` that the call's MCP server gave, or None.

    It is left out if it could be mistaken for Toolcrib's own note of a waiting or running call.
    """
    with suppress(ValueError):  # It has none, or redacting a secret spoiled it.
        match json.loads(call.structured):
            case {"state": "waiting" | "running"}:
                return None
            case dict(structured):
                return structured
    return None


def _shown(images: Sequence[ItemRecord]) -> list[ContentBlock]:
    """Load images as MCP content, with a note for each that is unreadable or over the limit."""
    content: list[ContentBlock] = []
    room = IMAGE_BYTES
    for image in images:
        room -= image["sent_size"]
        missing = TextContent(text=f"[The image {image['handle']} could not be shown.]")
        content.append((room >= 0 and _read(image)) or missing)
    return content


def _read(image: ItemRecord) -> ImageContent | None:
    try:
        with default_storage.open(image["sent"]) as stored:
            data = base64.b64encode(stored.read()).decode()
    except Exception as error:  # Each storage backend has its own.
        logger.warning("Could not read a stored image: %s", type(error).__name__)
        return None
    return ImageContent(data=data, mime_type=image["sent_type"])
