"""Who may have routines, and fetching one for its owner or for a change."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db.models import QuerySet

from assistant.models import Routine, RoutinePolicy
from tools import db
from tools.errors import NotFound
from tools.models import User

NOT_ALLOWED = "An admin has not let this account have routines."


def may_have_routines(user: User) -> bool:
    limited = RoutinePolicy.objects.filter(everyone=False)
    return user.is_active and not limited.exclude(groups__user=user).exists()


def access_routine(user: User, id: UUID) -> Routine:
    """One of the user's own routines."""
    return _one(user.routines.filter(pk=id))


@contextmanager
def locked(routine: Routine) -> Iterator[Routine]:
    """Open a transaction in which nothing else changes the routine or its runs, and read it anew.

    Starting a turn takes the owner's lock, so that is always taken before the row's.
    """
    with db.user_lock(routine.user_id):
        rows = Routine.objects.filter(pk=routine.pk).select_related("user")
        yield _one(rows.select_for_update(of=["self"], no_key=True))


def _one(routines: QuerySet[Routine]) -> Routine:
    if (routine := routines.first()) is None:
        raise NotFound("There is no such routine.")
    return routine
