"""Queueing a run: because it is due, a webhook arrived, or its owner asked."""

from datetime import datetime, timedelta
from uuid import uuid4

from django.db import transaction
from django.db.models import F, Q
from django.db.models.functions import Now

from assistant.models import Routine, Run
from assistant.routines import editing, schedules
from assistant.routines.access import NOT_ALLOWED, locked, may_have_routines
from assistant.routines.deliveries import Delivery
from tools.errors import Conflict, OverLimit
from tools.models import Call
from tools.text import sha256_of

DUE_AT_ONCE = 500
DELIVERIES_PER_MINUTE, MOST_QUEUED = 60, 100  # For each routine.
ECHO, LONGEST_CHAIN = timedelta(seconds=15), 10
LOOPED = "It seemed to be triggering itself."


@transaction.atomic
def queue_due(now: datetime) -> None:
    """Queue one run of each routine that is due, however many of its times were missed.

    The run and the next due time are stored together, so a crash neither loses nor repeats one.
    """
    has_moved = Q(next_run__isnull=False) & ~Q(time_zone=F("user__time_zone"))
    rows = Routine.objects.filter(Q(next_run__lte=now) | has_moved).select_related("user")
    rows = rows.defer("text", "hook_secret").order_by("next_run")
    routines = list(
        rows.select_for_update(skip_locked=True, of=["self"], no_key=True)[:DUE_AT_ONCE]
    )
    queued = Run.objects.filter(state=Run.State.QUEUED, ended=None, trigger=Run.Trigger.SCHEDULE)
    behind = set(queued.filter(routine__in=routines).values_list("routine", flat=True))
    runs = [
        Run(routine=routine, trigger=Run.Trigger.SCHEDULE, key=routine.next_run.isoformat())
        for routine in routines
        if routine.next_run and routine.next_run <= now and routine.pk not in behind
    ]
    Run.objects.bulk_create(runs, ignore_conflicts=True)  # A clock that is set back repeats keys.
    for routine in routines:
        schedules.set_next_run(routine, after=now)
    Routine.objects.bulk_update(routines, ["next_run", "time_zone"])


def run_now(routine: Routine) -> Run:
    """Queue a manual run of the routine, or return the manual run that is already queued."""
    with locked(routine) as routine:
        _refuse_if_stopped(routine)
        asked = {"trigger": Run.Trigger.MANUAL, "state": Run.State.QUEUED}
        return routine.runs.get_or_create(**asked, defaults={"key": uuid4().hex})[0]


def deliver(routine: Routine, delivery: Delivery) -> None:
    """Queue a run for a webhook delivery, unless the delivery's id has been seen before.

    A routine that seems to be triggering itself is paused instead.
    """
    key = sha256_of(delivery.id) if delivery.id else uuid4().hex
    with locked(routine) as routine:
        if routine.runs.filter(key=key).exists():
            return
        _refuse_if_stopped(routine)
        _check_rate(routine)
        if (depth := _chain_length(routine)) < LONGEST_CHAIN:
            file = {"file_name": delivery.file_name, "body": delivery.text}
            routine.runs.create(trigger=Run.Trigger.WEBHOOK, key=key, depth=depth, **file)
            return
        editing.pause(routine, why=LOOPED)
    raise Conflict(f"The routine is now paused. {LOOPED}")


def _refuse_if_stopped(routine: Routine) -> None:
    if not routine.enabled:
        raise Conflict("The routine is paused.")
    if not may_have_routines(routine.user):
        raise Conflict(NOT_ALLOWED)


def _check_rate(routine: Routine) -> None:
    recent = routine.runs.filter(created__gt=Now() - timedelta(minutes=1))
    if recent.count() >= DELIVERIES_PER_MINUTE:
        raise OverLimit(f"A routine takes {DELIVERIES_PER_MINUTE} deliveries a minute.")
    if routine.runs.filter(state=Run.State.QUEUED, ended=None).count() >= MOST_QUEUED:
        raise OverLimit(f"This routine already has {MOST_QUEUED} runs queued.")


def _chain_length(routine: Routine) -> int:
    """Estimate how many of the routine's runs in a row have led to the webhook that just arrived.

    Senders don't say what caused an event. So a delivery that closely follows a write which a run
    made under an allowance is assumed to be caused by that write.
    """
    writes = Call.objects.filter(
        user=routine.user_id,
        created__gt=Now() - timedelta(hours=1),  # Lets the index narrow them.
        sent_at__gt=Now() - ECHO,
        allowance_id__isnull=False,
        workspace__parent=routine.pk,
    )
    latest = writes.order_by("-sent_at").values("workspace")[:1]
    cause = routine.runs.filter(conversation__in=latest).values_list("depth", flat=True).first()
    return 0 if cause is None else cause + 1
