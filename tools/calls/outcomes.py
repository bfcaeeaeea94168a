"""Recording how calls end: with a result, withdrawn, cancelled or abandoned.

A result is written only over an open state, so the first result is also the last.
"""

import logging
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce, Now

from tools import budgets, db
from tools.calls.execution import UNKNOWN_OUTCOME, Result
from tools.calls.files import records
from tools.calls.gate import note_read
from tools.models import Allowance, Call, Channel, Workspace
from tools.results import contents, storage

logger = logging.getLogger(__name__)

State = Call.State

NOTHING = "(The tool returned nothing.)"
SERVER_STOPPED = "The server stopped during the call."
_UNSENT = Q(state__in=Call.OPEN, sent_at=None)


def with_parts_saved(result: Result, *, user_id: int) -> Result:
    """Save a result's long text and files to storage, and return it with the stored items."""
    try:
        return result._replace(items=storage.save(result.parts, user_id=user_id))
    except storage.NoRoom as error:
        return result._replace(note=f"{result.note}\n[{error}]".strip())
    except Exception as error:  # Each storage backend has its own.
        logger.error("Could not store a result: %s", type(error).__name__)
        return result
    finally:
        connection.close()


def record(call: Call, result: Result) -> None:
    """Store a running call's result in the database, unless it has one. It is safe to repeat.

    The price was paid when the call was sent, and is refunded if the request never left.
    """
    fields = {
        "state": result.state,
        "result": _text_of(result, contents.as_unstored_text(result.parts)),
        "structured": result.structured if call.channel == Channel.MCP else "",
        "price": result.price,
        "connect_url": result.connect_url,
        "milliseconds": call.milliseconds,
        "sources": call.sources,
    }
    with transaction.atomic():
        note_read(call.workspace_id, call.sources)  # First: its row is locked before a call's.
        if is_first := Call.objects.filter(pk=call.pk, state=State.RUNNING).update(**fields):
            budgets.charge(call.user_id, cost=result.price - call.price)
            fields |= _attach_items(call, result)
    if is_first:
        vars(call).update(fields)
    else:
        storage.discard(result.items)
        reload([call])


def reload(calls: Sequence[Call]) -> None:
    """Refresh the calls' state and result from the database, in place."""
    fields = ("state", "result", "preview", "stored", "paused", "decided_at", "run_by")
    by_id = {call.pk: call for call in calls}
    for row in Call.objects.filter(pk__in=by_id).values("id", *fields, "approver", "allowance"):
        vars(by_id[row["id"]]).update(row)


def _attach_items(call: Call, result: Result) -> Mapping[str, Any]:
    """Attach a result's stored items to the call's workspace, and return the updated fields."""
    if not result.items:
        return {}
    storage.assign(result.items, workspace=call.workspace, sources=call.sources)
    whole, brief = (
        _text_of(result, contents.as_text(result.parts, result.items, brief=brief))
        for brief in (False, True)
    )
    given = [entry for entry in call.stored if entry["role"] == "given"]
    stored = [*given, *records(result.items, "returned")]
    fields = {
        "result": whole,
        "preview": brief if len(brief) < len(whole) else "",
        "stored": stored,
    }
    Call.objects.filter(pk=call.pk).update(**fields)
    return fields


def _text_of(result: Result, parts: str) -> str:
    text = result.text if result.parts or result.text.strip() else NOTHING
    return "\n".join(filter(None, [result.summary, text, db.storable(parts), result.note]))


def withdraw(calls: QuerySet[Call], *, why: str) -> None:
    """Mark as withdrawn any of the calls that is waiting or approved, but not yet sent."""
    calls.filter(_UNSENT).update(state=State.WITHDRAWN, result=f"Not run. {why}")


def cancel_unsent(calls: QuerySet[Call], *, why: str) -> None:
    """Mark as cancelled any of the calls that was cleared to run, but not yet sent."""
    unsent = calls.filter(_UNSENT, state=State.RUNNING)
    unsent.update(state=State.CANCELLED, result=f"Not run. {why} The call was never sent.")


def abandon(calls: QuerySet[Call], *, why: str) -> None:
    """End running calls whose results will never come: sent writes as unknown, others cancelled."""
    cancel_unsent(calls, why=why)
    running = calls.filter(state=State.RUNNING)
    running.filter(read_only=True).update(state=State.CANCELLED, result=why)
    running.update(state=State.UNKNOWN, result=f"{why} {UNKNOWN_OUTCOME}")


def abandon_overdue(calls: QuerySet[Call]) -> None:
    """End the running calls outside any turn whose worker has stopped renewing their lease."""
    silence = timedelta(seconds=settings.TOOLCRIB_LEASE_SECONDS + db.PATIENCE_SECONDS)
    heard = calls.alias(heard=Coalesce("alive_at", "decided_at", "created"))
    abandon(heard.filter(run_by=None, heard__lt=Now() - silence), why=SERVER_STOPPED)


def close_workspace(id: UUID, *, why: str) -> None:
    """Expire a workspace, delete its allowances and withdraw its unsent calls."""
    Workspace.objects.filter(pk=id).update(expires=Now())
    Allowance.objects.filter(workspace=id).delete()
    withdraw(Call.objects.filter(workspace=id), why=why)
