"""Turns a client's request into a stored call: it checks limits, asks the gate, finds repeats."""

import json
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Length
from django.utils import timezone

from assistant.gateway.clients import Client
from assistant.gateway.listing import CALL_RESULT, CALL_TOOL, built_in, renamed
from tools import budgets, db
from tools.calls import approvals, gate
from tools.calls.arguments import Draft, Rejected, check
from tools.errors import OverLimit
from tools.models import Call, Channel, Tool
from tools.text import compact, parse_json

# For this long after its decision, a call whose outcome was never collected answers its repeat.
REPEAT_WINDOW = timedelta(hours=1)


class ToolRequest(NamedTuple):
    name: str
    arguments: dict[str, Any]
    body: bytes  # The whole request, as it was sent.


class BadArguments(Exception):
    """The arguments of `call_tool` or `call_result` themselves do not fit."""


class Admission(NamedTuple):
    """A stored call, with a ticket if it may run now."""

    call: Call
    ticket: gate.Ticket | None = None
    is_repeat: bool = False


def admit(request: ToolRequest, client: Client) -> Admission:
    """Check an MCP client's tool call against the user's limits and the gate, and store it.

    If the client made the same call before and has not been told its outcome, return that one.
    """
    origin = client.origin
    budgets.check_client_rate(origin.user)
    budgets.check(origin.user.pk)
    [call], tickets = gate.judge([_draft(request, client)], origin=origin, built_in=built_in())
    if call.state != Call.State.WAITING and not call.allowance:
        call.save(force_insert=True)
        return Admission(call, tickets[0] if tickets else None)
    with db.user_lock(origin.user.pk):
        own = Call.objects.filter(user=origin.user, channel=Channel.MCP)
        approvals.expire(own)
        if earlier := _same_as(call):
            return Admission(earlier, is_repeat=True)
        limit = settings.TOOLCRIB_CLIENT_WAITING_CALLS
        if not tickets and own.filter(state=Call.State.WAITING).count() >= limit:
            raise OverLimit(
                f"The user has {limit} calls waiting for approval already. Ask them to decide "
                f"those at {settings.TOOLCRIB_URL}/approvals/."
            )
        call.save(force_insert=True)
    return Admission(call, tickets[0] if tickets else None)


def checked(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments if they fit the tool's schema, or raise BadArguments."""
    if isinstance(finished := check(tool, arguments), Rejected):
        raise BadArguments(f"{tool.name}: {finished.reason}")
    return arguments


def _draft(request: ToolRequest, client: Client) -> Draft:
    """Return the requested call as text for the gate, unwrapped if it came through `call_tool`."""
    name, arguments = request.name, request.arguments
    # Where the tools themselves are listed, one of them may have this name.
    if name == CALL_TOOL.name and not (
        client.lists_all and name in client.origin.permitted().tools
    ):
        name, arguments = checked(CALL_TOOL, arguments)["name"], arguments.get("arguments", {})
    elif name.endswith(CALL_RESULT.name) and name in renamed(client.origin.permitted()):
        name = CALL_RESULT.name
    draft = Draft(name)
    try:
        parse_json(request.body)
        draft.write(compact(arguments))
    except ValueError:  # The SDK dropped a repeated key or rounded a number. The gate will say so.
        draft.write(request.body.decode())
    return draft


def _same_as(call: Call) -> Call | None:
    """Find the client's identical earlier call, if it is unfinished or its result is unread."""
    recent = timezone.now() - REPEAT_WINDOW
    oldest = recent - timedelta(hours=settings.TOOLCRIB_APPROVAL_HOURS)
    alike = Call.objects.alias(length=Length("written")).filter(
        Q(state__in=Call.OPEN) | Q(decided_at__gt=recent, collected_at=None),
        created__gt=oldest,
        workspace=call.workspace_id,
        assistant_id=call.assistant_id,
        name=call.name,
        tool_fingerprint=call.tool_fingerprint,
        length=len(call.written),
    )
    wanted = _in_order(call.written)
    return next((one for one in alike.iterator(10) if _in_order(one.written) == wanted), None)


def _in_order(arguments: str) -> str:
    """The arguments as JSON text with sorted keys. As values, 1, 1.0 and true would be equal."""
    return json.dumps(json.loads(arguments), sort_keys=True)
