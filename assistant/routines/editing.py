"""Creating, changing, pausing and deleting routines."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone

from assistant.models import Routine, Run, Token, Turn
from assistant.notices import outbox
from assistant.routines import schedules
from assistant.routines.access import NOT_ALLOWED, locked, may_have_routines
from assistant.turns import store
from assistant.turns.accepting import choose
from tools import db
from tools.calls import allowances, outcomes
from tools.errors import Conflict, NotFound, OverLimit
from tools.models import Allowance, Tool, User
from tools.permissions import rights_of
from tools.text import sha256_of

MOST_ROUTINES = 100  # For each user.
BY_ADMIN = "An admin paused it."
TOKEN_REVOKED = (
    "A token that made or changed it was revoked. Before you resume it, check its message and "
    "allowances, and replace any webhook's address."
)


def create(user: User, fields: Mapping[str, Any]) -> tuple[Routine, str | None]:
    """Create a routine for the user. Return it, with its webhook URL if it has a webhook."""
    with db.user_lock(user.pk):
        if user.routines.count() >= MOST_ROUTINES:
            raise OverLimit(f"You may have {MOST_ROUTINES} routines. Delete one first.")
        if not may_have_routines(user):
            raise Conflict(NOT_ALLOWED)
        workspace = user.workspaces.create(channel="")  # No call comes in through it.
        return change(Routine.objects.create(workspace=workspace, user=user), fields)


def change(routine: Routine, fields: Mapping[str, Any]) -> tuple[Routine, str | None]:
    """Validate and save changes to a routine. Return it, with its webhook URL if that is new."""
    with locked(routine) as routine:
        was_enabled, old_schedule = routine.enabled, routine.schedule
        for name in fields.keys() - {"allow"}:
            setattr(routine, name, fields[name])
        _check(routine, fields)
        if routine.enabled and not was_enabled:
            routine.failures, routine.paused_because = 0, ""
        if (routine.enabled, routine.schedule) != (was_enabled, old_schedule):
            schedules.set_next_run(routine, after=timezone.now())
        if not routine.on_webhook:
            routine.hook_digest = None
        routine.save()
        if not routine.enabled:
            _drop_queued(routine, keep_deliveries=routine.on_webhook)
        if "allow" in fields:
            _set_allowances(routine, fields["allow"])
        is_new_hook = routine.on_webhook and not routine.hook_digest
        return routine, replace_hook(routine) if is_new_hook else None


def replace_hook(routine: Routine) -> str:
    """Generate and return a new secret URL for the routine's webhook. Only its hash is stored."""
    secret = secrets.token_urlsafe(32)
    hooked = Routine.objects.filter(pk=routine.pk, on_webhook=True)
    if not hooked.update(hook_digest=sha256_of(secret)):
        raise Conflict("This routine has no webhook.")
    return f"{settings.TOOLCRIB_URL}/api/hooks/{secret}/"


def pause(routine: Routine, *, why: str) -> None:
    """Pause a routine and notify its owner of the reason. The caller must hold its lock."""
    routine.enabled, routine.next_run, routine.paused_because = False, None, why
    routine.save(update_fields=["enabled", "next_run", "paused_because"])
    _drop_queued(routine, keep_deliveries=routine.on_webhook)
    title = f"The routine “{routine.name}” is paused. {why}"
    outbox.tell(routine.user, title, link_to(routine), to=routine.destination_id)


def pause_for_admin(routine: Routine) -> None:
    """Pause a routine so that only an admin can resume it, and stop any run in progress."""
    with locked(routine) as routine:
        if not routine.paused_by_admin:
            Routine.objects.filter(pk=routine.pk).update(paused_by_admin=True)
            pause(routine, why=BY_ADMIN)
            _stop_runs(routine)


def pause_for_revoked(tokens: Sequence[Token]) -> None:
    """Pause the routines that these revoked tokens created or changed, and end their open runs.

    Queued webhook deliveries are dropped too, as whoever had a token may know the webhook's URL.
    """
    for found in Routine.objects.filter(tokens__in=tokens).distinct().order_by("user", "pk"):
        with suppress(NotFound), locked(found) as routine:
            why = f"{BY_ADMIN} {TOKEN_REVOKED}" if routine.paused_by_admin else TOKEN_REVOKED
            pause(routine, why=why)
            _drop_queued(routine, keep_deliveries=False)
            _stop_runs(routine)


def delete(routine: Routine) -> None:
    """Delete a routine and its allowances, and stop any run. Its runs' conversations stay."""
    with locked(routine) as routine:
        _stop_runs(routine)
        outcomes.close_workspace(routine.pk, why="The routine was deleted.")
        routine.delete()


def link_to(routine: Routine) -> str:
    return f"{settings.TOOLCRIB_URL}/routines/#{routine.pk}"


def _check(routine: Routine, fields: Mapping[str, Any]) -> None:
    """Raise if the owner may not set these fields: enabled, model, assistant or destination."""
    if fields.get("enabled") and routine.paused_by_admin:
        raise Conflict("An admin paused this routine, and must lift that first.")
    if fields.get("enabled") and not may_have_routines(routine.user):
        raise Conflict(NOT_ALLOWED)
    if fields.keys() & {"model", "assistant"}:
        choose(rights_of(routine.user), None, routine.model, routine.assistant)
    destination = fields.get("destination_id")
    if destination is not None and not outbox.destinations_of(routine.user).filter(pk=destination):
        raise ValidationError({"destination": ["You have no such destination."]})


def _drop_queued(routine: Routine, *, keep_deliveries: bool) -> None:
    """Mark the routine's queued runs as failed, except webhook runs if `keep_deliveries` is set.

    Those are worth keeping because their senders won't post them again.
    """
    queued = routine.runs.filter(state=Run.State.QUEUED, ended=None)
    (queued.exclude(trigger=Run.Trigger.WEBHOOK) if keep_deliveries else queued).update(
        state=Run.State.FAILED, error="The routine was paused.", ended=timezone.now(), body=""
    )


def _stop_runs(routine: Routine) -> None:
    conversations = routine.runs.filter(ended=None).values("conversation")
    store.request_stop(Turn.objects.filter(conversation__in=conversations))


def _set_allowances(routine: Routine, entries: Sequence[Mapping[str, Any]]) -> None:
    """Replace the routine's allowances. One that stays keeps its count of today's uses."""
    if entries and not settings.TOOLCRIB_USER_ALLOWANCES:
        raise ValidationError({"allow": ["An admin has turned users' own allowances off."]})
    old = list(Allowance.objects.filter(workspace=routine.pk).prefetch_related("tools"))
    kept = []
    for entry in entries:
        tools = [_tool_to_allow(routine.user, name) for name in entry["tools"]]
        same = (
            a for a in old if (set(a.tools.all()), a.arguments) == ({*tools}, entry["arguments"])
        )
        name = f"routine-{tools[0].name}"[:64]
        row = next(same, Allowance(name=name, workspace_id=routine.pk))
        row.arguments, row.per_day = entry["arguments"], entry["per_day"]
        try:
            allowances.check_arguments(row, tools)
        except ValidationError as error:
            raise ValidationError({"allow": error.messages}) from None
        row.save()
        row.tools.set([tool.pk for tool in tools])
        kept.append(row.pk)
    Allowance.objects.filter(workspace=routine.pk).exclude(pk__in=kept).delete()


def _tool_to_allow(user: User, name: str) -> Tool:
    tool = rights_of(user).tool(name)
    if tool is None:
        raise ValidationError({"allow": [f"You have no tool named {name}."]})
    if tool.approvers:
        raise ValidationError({"allow": [f"A rule has a second person approve {name}."]})
    return tool
