"""Who may have routines, and fetching or locking one routine."""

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
    """Fetch one of the user's own routines by its id, or raise NotFound."""
    return _one(user.routines.filter(pk=id))


@contextmanager
def locked(routine: Routine) -> Iterator[Routine]:
    """Lock the routine in a transaction, and yield a freshly loaded copy of it.

    Nothing else can change the routine or its runs meanwhile. The owner's lock is always taken
    before the row's, because starting a turn takes it too.
    """
    with db.user_lock(routine.user_id):
        rows = Routine.objects.filter(pk=routine.pk).select_related("user")
        yield _one(rows.select_for_update(of=["self"], no_key=True))


def _one(routines: QuerySet[Routine]) -> Routine:
    if (routine := routines.first()) is None:
        raise NotFound("There is no such routine.")
    return routine
