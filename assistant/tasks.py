"""Periodic work. Chat goes on without it."""

from celery import shared_task
from django.core.management import call_command

from assistant import deletion
from assistant.accounts import rechecks
from assistant.notices import outbox, waiting
from assistant.oauth import cleanup
from assistant.routines import runs
from assistant.turns import recovery
from tools.calls import approvals, outcomes
from tools.models import Call
from tools.results import storage


@shared_task
def reclaim_turns() -> None:
    for turn in recovery.orphans():
        recovery.reclaim(turn)
    outcomes.abandon_overdue(Call.objects.all())


@shared_task
def advance_routines() -> None:
    runs.advance()


@shared_task
def send_notices() -> None:
    waiting.tell_of_waiting_calls()
    outbox.send_due()


@shared_task
def recheck_accounts() -> None:
    rechecks.check_due()


@shared_task
def expire() -> None:
    approvals.expire(Call.objects.all())
    deletion.delete_past_retention()
    deletion.delete_client_tasks()
    storage.delete_expired()
    runs.delete_old()
    cleanup.delete_unused()
    call_command("clearsessions")
