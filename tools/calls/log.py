"""Searching the call log, and exporting it."""

import csv
import io
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from tools import db
from tools.models import Call, Tool, User

BATCH = 500
# Exports take turns in these, so that they hold none of the threads that requests need.
_export_threads = db.Threads("exports", 2, per_user=2)
SEARCHED = ("name", "written", "result")  # The columns of the index `calls_by_text`.

_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")


def search(calls: QuerySet[Call], text: str) -> QuerySet[Call]:
    """Filter the call log to the calls that match every word and quoted phrase of a query."""
    calls = calls.alias(ran=Cast("arguments", TextField()))
    terms = _TERM.findall(db.storable(text))
    found = calls.filter(*(_containing(phrase) if phrase else _matching(w) for phrase, w in terms))
    # Counting rare matches reads the whole log, and fetching them would read it again.
    ids = list(found.order_by().values_list("pk", flat=True)[:BATCH]) if terms else []
    return calls.filter(pk__in=ids) if terms and len(ids) < BATCH else found


def _matching(word: str) -> Q:
    """Build the filter for one search word: `user:`, `tool:`, `key=value`, an id or any text."""
    key, _, name = word.partition(":")
    if key == "user":
        return _by_user(name)
    if key == "approver":  # Without a second approver, that is the call's own user.
        by_own_user = _by_user(name) & Q(approver="", allowance="")
        approved = Q(decided_at__isnull=False) & ~Q(state=Call.State.DECLINED)
        return approved & (Q(approver__iexact=name) | by_own_user)
    if key == "tool":  # A refused call, or one of a tool since deleted, has only the name.
        return Q(tool=Tool.objects.filter(name=name).first() or 0) | _using_index(Q(name=name))
    if argument := re.fullmatch(r"([\w.-]+)=(.+)", word):
        return _with_argument(*argument.groups()) | _containing(word)
    try:
        return Q(id=UUID(word)) | Q(workspace=UUID(word)) | Q(parent=UUID(word))
    except ValueError:
        return _containing(word)


def _by_user(name: str) -> Q:
    user = User.objects.filter(username__iexact=name).first()
    return Q(user=user) if user else Q(deleted_user__iexact=name)


def _with_argument(name: str, value: str) -> Q:
    """Build a filter for calls whose named argument equals the value, or is a list with it."""
    key, text = (re.escape(json.dumps(part)[1:-1]) for part in (name, value))
    pattern = rf'"{key}":(\[([^]]*,)?)?"?{text}"?[],}}]'
    return _containing(name) & Q(ran__iregex=pattern)


def _containing(text: str) -> Q:
    # Postgres matches a literal pattern faster than it upper-cases each value, as icontains does.
    pattern = f"***={text}"
    found = _using_index(*(Q(**{f"{field}__iregex": pattern}) for field in SEARCHED))
    by_user = Q(user__in=list(User.objects.filter(username__iexact=text)))
    return found | by_user | Q(edited=True, ran__iregex=pattern)


def _using_index(*alternatives: Q) -> Q:
    """Combine filters with OR, in a form that lets Postgres use the partial search index."""
    indexed = (Q(indexed=True) & alternative for alternative in alternatives)
    return Q(*indexed, Q(indexed=False) & Q(*alternatives, _connector=Q.OR), _connector=Q.OR)


def index_calls() -> int:
    """Add a batch of finished calls to the search index. Returns how many.

    Postgres indexes only the rows so marked, which keeps that work out of the calls themselves.
    """
    waiting = Call.objects.filter(indexed=False).exclude(state__in=Call.OPEN).order_by("-created")
    with transaction.atomic():
        batch = waiting.select_for_update(skip_locked=True).values_list("pk", flat=True)[:BATCH]
        return Call.objects.filter(pk__in=list(batch)).update(indexed=True)


def approval_of(call: Call) -> str:
    """Describe who approved, declined or allowed the call, for display in the log."""
    if call.decided_at is None:
        return f"Asked of {' and '.join(call.approvers)}" if call.confirmed_at else ""
    if call.allowance:
        return f"Allowed by {call.allowance}"
    if call.state == Call.State.DECLINED:
        return f"Declined by {call.approver or call.who}"
    if call.approver:
        edit = f"Edited by {call.who}, approved" if call.edited else "Approved"
        return f"{edit} by {call.approver}"
    return f"{'Edited and approved' if call.edited else 'Approved'} by {call.who}"


COLUMNS: dict[str, Callable[[Call], object]] = {
    "id": lambda call: call.id,
    "time": lambda call: call.created,
    "user": lambda call: call.who,
    "tool": lambda call: call.name,
    "source": lambda call: call.source_name,
    "state": lambda call: call.state,
    "approval": approval_of,
    "decided_at": lambda call: call.decided_at,
    "arguments": lambda call: None if call.arguments is None else _json(call.arguments),
    "as_written": lambda call: call.written,
    "result": lambda call: call.result,
    "milliseconds": lambda call: call.milliseconds,
    "price_usd": lambda call: call.price,
    "conversation": lambda call: call.workspace.conversation_id,
    "channel": lambda call: call.channel,
    "token": lambda call: call.workspace.name,
    "made_by": lambda call: call.parent,
    "reason": lambda call: call.reason,
    "before": lambda call: _json(call.effect["before"]) if call.effect else None,
}


async def as_csv(calls: QuerySet[Call]) -> AsyncIterator[str]:
    """Yield the calls as CSV, newest first, in batches that hold no connection between them."""
    yield "\ufeff" + _lines([list(COLUMNS)])  # Without the mark, Excel misreads UTF-8.
    calls = rest = calls.defer(None).defer("timeline").order_by("-created", "-id")
    db.threads.set(_export_threads)
    while True:
        text, last = await db.run(_batch, rest)
        if last is None:
            return
        yield text
        rest = calls.filter(created__lte=last.created).exclude(
            created=last.created, id__gte=last.id
        )


def as_json_lines(calls: QuerySet[Call]) -> Iterator[str]:
    """Yield each call as a JSON object, the newest first."""
    calls = calls.defer("timeline").prefetch_related("user", "workspace").order_by("-created")
    for call in calls.iterator(BATCH):
        effect, was_approved = call.effect or {}, call.decided_at and call.state != "declined"
        entry = {name: read(call) for name, read in COLUMNS.items()} | {
            "name": call.name,
            "arguments": call.arguments,
            "target": effect.get("target"),
            "before": effect.get("before"),
            "approver": call.approver or (call.who if was_approved and not call.allowance else ""),
            "allowance": call.allowance,
        }
        yield json.dumps(entry, default=str)


def _batch(calls: QuerySet[Call]) -> tuple[str, Call | None]:
    batch = list(calls[:BATCH])
    rows = [[read(call) for read in COLUMNS.values()] for call in batch]
    return _lines(rows), batch[-1] if batch else None


def _json(value: object) -> str:
    return db.storable(json.dumps(value, ensure_ascii=False))


def _lines(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
