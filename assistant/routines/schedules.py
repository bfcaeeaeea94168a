"""Reading a cron schedule in a user's time zone."""

from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone

from assistant.models import Routine
from tools.models import User

_FIELDS = "Give five fields: minute, hour, day, month and weekday, as in 0 9 * * MON."


def zone_of(user: User) -> str:
    return user.time_zone or settings.TIME_ZONE


def check(schedule: str) -> None:
    """Raise ValidationError unless the schedule is five-field cron that is ever due."""
    if len(schedule.split()) != 5 or not schedule.isascii():
        raise ValidationError(_FIELDS)
    try:
        if not next_times(schedule, "UTC", after=timezone.now()):
            raise ValidationError("This schedule is never due.")
    except CronSimError as error:
        raise ValidationError(f"{error}. {_FIELDS}") from None


def next_times(schedule: str, zone: str, *, after: datetime, count: int = 1) -> list[datetime]:
    """The next `count` times, in UTC, at which a cron schedule is due in the time zone.

    A fixed time that daylight saving skips or repeats is due once.
    """
    times = (at.astimezone(UTC) for at in CronSim(schedule, after.astimezone(ZoneInfo(zone))))
    # During a repeated hour, cronsim can give a time of that hour's first pass.
    return list(islice((at for at in times if at > after), count))


def in_words(schedule: str) -> str:
    return CronSim(schedule, timezone.now()).explain() if schedule else ""


def set_next_run(routine: Routine, *, after: datetime) -> None:
    """Set `routine.next_run` from its schedule, or to None if it is paused. Does not save it."""
    is_on = routine.enabled and routine.schedule
    times = next_times(routine.schedule, zone_of(routine.user), after=after) if is_on else []
    routine.next_run, routine.time_zone = next(iter(times), None), routine.user.time_zone
