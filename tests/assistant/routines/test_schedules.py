"""When routines are due, and who may have them."""

from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.utils import timezone

from assistant.accounts.users import add_user
from assistant.models import Routine, RoutinePolicy, Run
from assistant.routines import deliveries, editing, runs, schedules, triggers
from tests.assistant.admin.helpers import staff_with
from tools.errors import Conflict
from tools.models import User


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.fixture
def routine(db):
    fields = {"name": "Report", "text": "zebra-crossing", "schedule": "0 9 * * *"}
    return editing.create(add_user(name="alice"), fields)[0]


@pytest.mark.parametrize(
    "after, expected",
    [
        ("2027-03-27 12:00", ["2027-03-28 01:00", "2027-03-29 00:30"]),  # 02:30 is skipped.
        ("2027-10-30 12:00", ["2027-10-31 00:30", "2027-11-01 01:30"]),  # It comes twice.
        ("2027-10-31 01:10", ["2027-11-01 01:30", "2027-11-02 01:30"]),  # Between the two.
    ],
)
def test_a_time_is_due_once_when_the_clocks_change(after, expected):
    times = schedules.next_times("30 2 * * *", "Europe/Paris", after=utc(after), count=2)

    assert times == [utc(text) for text in expected]


@pytest.mark.parametrize("text", ["61 * * * *", "* * *", "* * * * * *", "0 0 31 2 *", "² * * * *"])
def test_a_bad_schedule_is_refused(text):
    with pytest.raises(ValidationError):
        schedules.check(text)


def test_missed_times_run_once(routine):
    later = timezone.now() + timedelta(days=7)

    for now in (later, later, later + timedelta(days=1)):
        triggers.queue_due(now)

    assert Run.objects.count() == 1
    assert Routine.objects.get().next_run > later + timedelta(days=1)


def test_a_schedule_follows_its_owners_time_zone(routine):
    User.objects.update(time_zone="Asia/Tokyo")

    triggers.queue_due(timezone.now())

    assert Routine.objects.get().next_run.astimezone(UTC).hour == 0 and not Run.objects.exists()


def test_a_leavers_routine_is_paused_and_starts_nothing(routine):
    triggers.run_now(routine)
    User.objects.update(is_active=False)

    runs.advance()

    assert Routine.objects.get().paused_because == "Its owner's account was deactivated."
    assert list(Run.objects.values_list("state", "conversation")) == [("failed", None)]
    User.objects.get().delete()
    assert not Routine.objects.exists()


def test_a_run_waits_while_single_sign_on_has_lapsed(routine):
    triggers.run_now(routine)
    User.objects.update(access_until=timezone.now() - timedelta(hours=1))
    runs.advance()
    assert Run.objects.get().state == "queued"

    User.objects.update(access_until=timezone.now() + timedelta(hours=1))
    runs.advance()

    assert Run.objects.get().state == "running"


def test_runs_leave_their_owner_half_of_their_turns(routine, settings):
    settings.TOOLCRIB_TURNS_AT_ONCE = 4
    for user in [routine.user] * 4 + [add_user(name="bob")]:
        triggers.run_now(editing.create(user, {"name": "A", "text": "B"})[0])

    runs.advance()

    states = list(Run.objects.order_by("pk").values_list("state", flat=True))
    assert states == ["running", "running", "queued", "queued", "running"]


def test_admins_choose_who_may_have_routines(routine):
    clerk, group = staff_with("change_routinepolicy"), Group.objects.create(name="ops")
    page = "/admin/assistant/routinepolicy/1/change/"
    triggers.run_now(routine)

    assert clerk.get(page).status_code == 200
    assert clerk.post(page, {"groups": [group.pk]}).status_code == 302
    runs.advance()

    assert not RoutinePolicy.objects.get().everyone and not Routine.objects.get().enabled
    with pytest.raises(Conflict):
        editing.create(routine.user, {"name": "A", "text": "B"})
    routine.user.groups.add(group)
    assert editing.change(routine, {"enabled": True})[0].next_run


def test_an_admins_pause_stops_the_run_and_holds_until_it_is_lifted(routine):
    clerk, page = staff_with("change_routine"), "/admin/assistant/routine/"
    triggers.run_now(routine)
    runs.advance()

    clerk.post(page, {"action": "pause", "_selected_action": routine.pk})

    assert Run.objects.get().conversation.turns.get().cancel_requested
    for shown in (clerk.get(page).text, clerk.get(f"{page}{routine.pk}/change/").text):
        assert "Paused by an admin" in shown and "zebra-crossing" not in shown
    with pytest.raises(Conflict):
        editing.change(routine, {"enabled": True})
    clerk.post(page, {"action": "lift_pause", "_selected_action": routine.pk})
    assert editing.change(routine, {"enabled": True})[0].enabled


def test_an_owner_without_room_does_not_keep_the_last_place_from_others(routine, settings):
    settings.TOOLCRIB_TURNS_AT_ONCE, settings.TOOLCRIB_ROUTINES_AT_ONCE = 2, 2
    for user in [routine.user] * 2 + [add_user(name="bob")]:
        triggers.run_now(editing.create(user, {"name": "A", "text": "B"})[0])

    runs.advance()

    states = list(Run.objects.order_by("pk").values_list("state", flat=True))
    assert states == ["running", "queued", "running"]


def test_a_leavers_delivery_never_starts_and_is_deleted_in_the_end(routine):
    editing.change(routine, {"on_webhook": True})
    triggers.deliver(routine, deliveries.read({}, b"{}"))
    User.objects.update(is_active=False)

    runs.advance()
    runs.delete_old()
    assert Run.objects.get().state == "queued" and not Routine.objects.get().enabled

    Run.objects.update(created=timezone.now() - runs.KEPT)
    runs.delete_old()
    assert not Run.objects.exists()
