"""Starting queued runs as conversations, and recording how they end.

Celery repeats `advance`. Each step is a transaction, so any number of workers may run it at once.
"""

import logging
from contextlib import suppress
from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Now
from django.utils import timezone

from assistant.models import Conversation, Message, Routine, Run, Turn
from assistant.notices import outbox
from assistant.routines import editing, schedules, triggers
from assistant.routines.access import NOT_ALLOWED, locked, may_have_routines
from assistant.turns.start import send_message
from tools import db
from tools.errors import NotFound, Refusal
from tools.models import Call, User, Workspace

logger = logging.getLogger(__name__)

State = Run.State

MOST_FAILURES = 5  # In a row.
MOST_WAITING = 20  # Runs of one routine. Its further ones stay queued.
KEPT = timedelta(days=90)
_STARTING = 0x72756E73  # "runs"
_OUTCOMES = {
    State.WAITING: "waits for approval",
    State.FINISHED: "has finished",
    State.FAILED: "failed",
}


def advance() -> None:
    """Update started routine runs, queue the runs that are due, and start queued ones."""
    for run in _with_progress(_unfinished().exclude(state=State.QUEUED)).select_related("routine"):
        if _outcome(run)[0] != run.state:
            with suppress(NotFound):  # Its routine was just deleted.
                _update_state(run)
    triggers.queue_due(timezone.now())
    with db.advisory_lock(_STARTING):  # Two workers would each fill the same free places.
        _start_queued()


def delete_old() -> None:
    """Delete the routine runs that ended, or have been queued, longer ago than `KEPT`."""
    oldest = timezone.now() - KEPT
    Run.objects.filter(Q(ended__lt=oldest) | Q(state=State.QUEUED, created__lt=oldest)).delete()


def _unfinished() -> QuerySet[Run]:
    return Run.objects.filter(ended=None).defer("body")


def _start_queued() -> None:
    """Start queued runs, oldest first, within the site's and each owner's limits."""
    running = _unfinished().filter(state=State.RUNNING)
    if (room := settings.TOOLCRIB_ROUTINES_AT_ONCE - running.count()) <= 0:
        return
    waiting = _unfinished().filter(state=State.WAITING).values("routine").annotate(runs=Count("pk"))
    ready = (
        _unfinished()
        .filter(state=State.QUEUED, routine__enabled=True)
        .exclude(routine__in=running.values("routine"))
        .exclude(routine__in=waiting.filter(runs__gte=MOST_WAITING).values("routine"))
        # Single sign-on has lapsed, so they may have left. Their runs wait until it resumes.
        .exclude(routine__user__access_until__lte=Now())
    )
    while room and (run := ready.select_related("routine").order_by("pk").first()):
        with suppress(NotFound), locked(run.routine) as routine:
            if not _has_room(routine.user):
                ready = ready.exclude(routine__user=routine.user)
                continue
            room -= 1
            if current := ready.filter(pk=run.pk).first():  # Unless it was paused meanwhile.
                _start(current, routine)


def _has_room(user: User) -> bool:
    """Whether the user has used less than half of their limits on turns, so that a run may start.

    The other half is kept for their own chat.
    """
    turns = Turn.objects.filter(user=user)
    running = turns.filter(state=Turn.State.RUNNING).count()
    recent = turns.filter(created__gt=Now() - timedelta(minutes=1)).count()
    at_once, per_minute = settings.TOOLCRIB_TURNS_AT_ONCE, settings.TOOLCRIB_TURNS_PER_MINUTE
    return bool(running < at_once / 2 and recent < per_minute / 2)


def _start(run: Run, routine: Routine) -> None:
    if not may_have_routines(routine.user):
        why = NOT_ALLOWED if routine.user.is_active else "Its owner's account was deactivated."
        editing.pause(routine, why=why)
        return
    try:
        run.conversation = _new_conversation(run, routine)
    except Refusal as error:
        _record_state(run, routine, State.FAILED, str(error))
    except ValidationError as error:
        _record_state(run, routine, State.FAILED, " ".join(error.messages))
    except db.UNREACHABLE:
        raise
    except Exception:  # Left queued, it would hold up every run behind it.
        logger.exception("Run %s could not be started", run.pk)
        _record_state(
            run, routine, State.FAILED, "Something went wrong on the server. Tell an admin."
        )
    else:
        _record_state(run, routine, State.RUNNING)


@transaction.atomic
def _new_conversation(run: Run, routine: Routine) -> Conversation:
    """Start a run's conversation by queueing the routine's message as a turn.

    A webhook's body is attached as a file, so that it is never taken for the owner's words.
    """
    conversation = send_message(
        user=routine.user,
        text=routine.text,
        model=routine.model,
        assistant=routine.assistant,
        files=[SimpleUploadedFile(run.file_name, run.body.encode())] if run.body else [],
        queued=True,
    ).conversation
    at = run.created.astimezone(ZoneInfo(schedules.zone_of(routine.user)))
    conversation.title = f"{routine.name}, {at.day} {at:%b %H:%M}"
    conversation.save(update_fields=["title"])
    Workspace.objects.filter(pk=conversation.pk).update(parent=routine.pk)
    return conversation


def _with_progress(runs: QuerySet[Run]) -> QuerySet[Any]:
    """Annotate each run with the state of its conversation's turns and calls, for `_outcome`."""
    turns = Turn.objects.filter(conversation=OuterRef("conversation")).order_by("-created")
    calls = Call.objects.filter(workspace=OuterRef("conversation"), reply__isnull=False)
    messages = Message.objects.filter(conversation=OuterRef("conversation")).order_by("-number")
    return runs.annotate(
        is_busy=Exists(turns.filter(state=Turn.State.RUNNING)),
        has_waiting=Exists(calls.filter(state=Call.State.WAITING)),
        last_message=Subquery(messages.values("id")[:1]),
        last_state=Subquery(turns.values("state")[:1]),
        last_error=Subquery(turns.values("error")[:1]),
        was_withdrawn=Exists(
            calls.filter(reply=OuterRef("last_message"), state=Call.State.WITHDRAWN)
        ),
    )


def _outcome(run: Any) -> tuple[Run.State, str]:
    """Work out a started run's state and error message from `_with_progress`'s annotations."""
    if run.conversation_id is None:
        return State.FAILED, "Its conversation was deleted."
    if run.is_busy:
        return State.RUNNING, ""
    if run.has_waiting:
        return State.WAITING, ""
    if run.last_state != Turn.State.FINISHED:
        return State.FAILED, run.last_error or "It was stopped."
    if run.was_withdrawn:
        return State.FAILED, "A call expired or was withdrawn before it could run."
    return State.FINISHED, ""


def _update_state(seen: Run) -> None:
    with locked(seen.routine) as routine:
        run = _with_progress(_unfinished().filter(pk=seen.pk)).first()
        if run and (outcome := _outcome(run))[0] != run.state:
            _record_state(run, routine, *outcome)


def _record_state(run: Run, routine: Routine, state: Run.State, error: str = "") -> None:
    """Save a run's new state, notify its owner, and pause a routine that keeps failing."""
    run.state, run.error, run.body = state, error, ""
    run.ended = timezone.now() if state in (State.FINISHED, State.FAILED) else None
    run.save(update_fields=["state", "error", "body", "ended", "conversation"])
    if state in _OUTCOMES:
        _tell_owner(run, routine, state)
    if run.ended:
        routine.failures = routine.failures + 1 if state == State.FAILED else 0
        routine.save(update_fields=["failures"])
        if routine.enabled and routine.failures >= MOST_FAILURES:
            editing.pause(routine, why=f"It failed {MOST_FAILURES} times in a row.")


def _tell_owner(run: Run, routine: Routine, state: Run.State) -> None:
    if state == State.FINISHED and routine.notify == Routine.Notify.PROBLEMS:
        return
    id, answer = run.conversation_id, ""
    if state == State.FINISHED and routine.notify == Routine.Notify.ANSWER:
        replies = Message.objects.filter(conversation=id, role=Message.Role.ASSISTANT)
        answer = replies.values_list("text", flat=True).last() or ""
    outbox.tell(
        routine.user,
        f"The routine “{routine.name}” {_OUTCOMES[state]}",
        f"{settings.TOOLCRIB_URL}/c/{id}/" if id else editing.link_to(routine),
        to=routine.destination_id,
        quote=answer,
        conversation=id,
    )
