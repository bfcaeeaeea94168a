"""Fetching the record that a waiting write would change, to show it on the approval card.

A look-up is an ordinary logged call of the write's user. Its result never reaches a model.
"""

import asyncio
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from tools import db
from tools.calls import gate
from tools.calls.arguments import Draft
from tools.calls.run import Caller, run_call
from tools.effects import describe, reads, records
from tools.effects.evidence import Evidence, scalars_in
from tools.effects.reads import Read, RecordRead
from tools.models import Call, Channel, Tool
from tools.permissions import Permitted, permitted_tools
from tools.results.parts import in_thread

Field = tuple[Read, str]  # A record, by its read, and the argument that sets one of its fields.

AT_ONCE, SECONDS = 5, 10
LEASE = timedelta(seconds=60)  # After this, calls whose worker went silent are taken by another.
MOST_TAKEN, CALLS_PER_STEP, LISTS_PER_CALL = 2000, 10, 3
LONGEST_ANSWER = 2_000_000


@transaction.atomic
def take_undescribed(*, except_users: Collection[int]) -> list[Call]:
    """Claim for this worker one workspace's waiting calls whose effect is not yet described."""
    untaken = Q(looked_up_at=None) | Q(looked_up_at__lt=Now() - LEASE)
    due = _undescribed().filter(untaken).exclude(user__in=except_users).order_by("created")
    if (workspace := due.values_list("workspace", flat=True).first()) is None:
        return []
    due = due.filter(workspace=workspace).select_related("user", "workspace")
    due = due.select_for_update(skip_locked=True, of=["self"]).defer("written", "timeline")
    calls = list(due[:MOST_TAKEN])
    _undescribed(calls).update(looked_up_at=Now())
    return calls


async def describe_all(
    calls: Sequence[Call], *, typed: Sequence[str], quoted: Sequence[str] = ()
) -> None:
    """Work out and store what each of one workspace's waiting calls would change."""
    first = calls[0]
    permitted = await db.run(permitted_tools, first.user, first.assistant_id)
    seen = Evidence(first.workspace_id, typed=typed, quoted=quoted, permitted=permitted)
    made: set[Read] = set()  # Lists, which are read once. A record is read for each step.
    claimed: set[Field] = set()
    while calls:
        step, calls = calls[:CALLS_PER_STEP], calls[CALLS_PER_STEP:]
        found = {
            call: _without_claimed_fields(_record_read(call, permitted), claimed) for call in step
        }
        wanted = {read.read: call for call, read in found.items() if read}
        lists = await db.run(_lists_for, step, found, permitted, seen)
        wanted |= {read: call for read, call in lists.items() if read not in made}
        made |= lists.keys()
        answers = await _look_up_all(wanted, permitted)
        if not await db.run(_store_effects, found, answers, permitted, seen, rest=calls):
            return


async def has_changed(call: Call, tool: Tool, ours: set[Field]) -> bool:
    """Re-read an approved write's target, and return whether the fields it overwrites changed.

    The comparison is with the values that the approver saw. `call.effect` is updated to the present
    ones, for its card, the log and an undo. `ours` holds the fields that earlier writes of its
    batch have set, and gains this one's.
    """
    permitted = await db.run_with_retries(permitted_tools, call.user, call.assistant_id)
    read, arguments = _record_read(call, permitted), call.arguments or {}
    if not (read and read.overwrites and _may_look_up(permitted.tools[read.read.tool])):
        return False
    answer, shown = await _look_up(read.read, call), call.effect
    seen = Evidence(None, typed=(), permitted=permitted)
    seen.add_look_up(permitted.tools[read.read.tool], json.loads(read.read.arguments), answer)
    call.effect = effect = await db.run(describe.describe, tool, arguments, read, answer, seen)
    effect["values"], now = shown["values"] if shown else [], effect["before"]
    named = {change["argument"]: change["now"] for change in shown["changes"]} if shown else {}
    for change in effect["changes"]:
        change["now"] = named.get(change["argument"], change["now"])
    differs = any(
        name not in now or not any(describe.is_same(now[name], v) for v in (was, arguments[name]))
        for name, was in (shown["before"] if shown else {}).items()
        if (read.read, name) not in ours
    )
    ours.update((read.read, name) for name in read.overwrites if not differs)
    if effect != shown:
        row = Call.objects.filter(pk=call.pk, state=Call.State.RUNNING)
        await db.run_with_retries(row.update, effect=effect, looked_up_at=Now())
    return differs


def _undescribed(calls: Iterable[Call] | None = None) -> QuerySet[Call]:
    waiting = Call.objects.filter(state=Call.State.WAITING, effect__isnull=True)
    return waiting if calls is None else waiting.filter(pk__in=[call.pk for call in calls])


def _record_read(call: Call, permitted: Permitted) -> RecordRead | None:
    tool = permitted.tools.get(call.name)
    if tool is None or tool.read_only or not tool.source.look_ups:
        return None
    return reads.record_read(tool, call.arguments or {}, permitted)


def _without_claimed_fields(read: RecordRead | None, claimed: set[Field]) -> RecordRead | None:
    """Remove from a read's overwritten fields any that an earlier waiting write also sets."""
    if read is None:
        return None
    own = frozenset(name for name in read.overwrites if (read.read, name) not in claimed)
    claimed.update((read.read, name) for name in own)
    return read._replace(overwrites=own)


def _lists_for(
    calls: Sequence[Call],
    found: Mapping[Call, RecordRead | None],
    permitted: Permitted,
    seen: Evidence,
) -> dict[Read, Call]:
    """Choose the list requests that could give names to unexplained ids in the calls."""
    lists: dict[Read, Call] = {}
    for call in calls:
        tool, arguments, record = permitted.tools.get(call.name), call.arguments or {}, found[call]
        if tool is None or tool.read_only or not tool.source.look_ups:
            continue
        kinds = {
            reads.kind_of_argument(tool, name): None
            for name, given in arguments.items()
            for _, id in scalars_in(given)
            if (type(id) is int or records.is_id_name(name))
            and not (record and name == record.key)
            and not seen.name_of(tool, arguments, name, id)
        }
        listing = filter(None, (reads.list_read(tool, arguments, k, permitted) for k in kinds))
        lists = dict.fromkeys(list(listing)[:LISTS_PER_CALL], call) | lists
    return lists


def _may_look_up(tool: Tool) -> bool:
    """Whether the tool may be used for look-ups: read-only, free and with no rate limit."""
    return tool.read_only and not tool.price_per_call and tool.calls_per_minute is None


async def _look_up_all(wanted: Mapping[Read, Call], permitted: Permitted) -> dict[Read, Any]:
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(read: Read) -> Any:
        async with slots:
            return await _look_up(read, wanted[read])

    free = [read for read in wanted if _may_look_up(permitted.tools[read.tool])]
    return dict(zip(free, await asyncio.gather(*map(one, free)), strict=True))


async def _look_up(read: Read, write: Call) -> Any:
    """Run a read on behalf of a waiting write and return its parsed JSON, or None on failure."""
    with suppress(TimeoutError, records.Unsure):
        async with asyncio.timeout(SECONDS):
            ticket = await db.run(_admit, read, write)
            result = await run_call(ticket, Caller()) if ticket else None
        if result and result.state == Call.State.DONE:
            if result.text or not result.parts:
                return records.parse(result.text)
            if (whole := result.parts[0].content).size <= LONGEST_ANSWER:
                return await in_thread(
                    lambda: records.parse(whole.read().decode(errors="replace")),
                    user_id=write.user_id,
                )
    return None


def _admit(read: Read, write: Call) -> gate.Ticket | None:
    """Save a look-up call and return its ticket, or None if it may not run without approval."""
    origin = gate.Origin.after(write, Channel.LOOK_UP)
    _, tickets = gate.judge([Draft(read.tool, fragments=[read.arguments])], origin=origin)
    for ticket in tickets:
        ticket.call.save(force_insert=True)
        return ticket
    return None


def _store_effects(
    found: Mapping[Call, RecordRead | None],
    answers: Mapping[Read, Any],
    permitted: Permitted,
    seen: Evidence,
    *,
    rest: Sequence[Call],
) -> bool:
    """Describe and save the effects of waiting calls. Return whether any of `rest` still waits."""
    for read, answer in answers.items():
        seen.add_look_up(permitted.tools[read.tool], json.loads(read.arguments), answer)
    for call, record in found.items():
        tool = permitted.tools.get(call.name) or Tool(source_id=0)
        answer = answers.get(record.read) if record else None
        effect = describe.describe(tool, call.arguments or {}, record, answer, seen)
        _undescribed([call]).filter(edited=call.edited).update(effect=effect, looked_up_at=Now())
    return bool(rest and _undescribed(rest).update(looked_up_at=Now()))
