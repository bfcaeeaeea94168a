"""Notifying subscribers of calls that are waiting for their approval."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Max, Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from assistant.models import Subscription
from assistant.notices import outbox
from tools.calls import inbox
from tools.models import Call

GRACE = timedelta(seconds=30)  # Someone who is watching the page decides sooner, and needs none.
_SINCE = Coalesce("confirmed_at", "created")


def tell_of_waiting_calls() -> None:
    """Queue one notice for each subscriber who has new calls waiting for their approval."""
    waiting = Call.objects.filter(state=Call.State.WAITING).alias(since=_SINCE)
    newest = waiting.filter(since__lte=timezone.now() - GRACE).aggregate(at=Max(_SINCE))["at"]
    if newest:
        for pk in Subscription.objects.filter(told_until__lt=newest).values_list("pk", flat=True):
            _tell(pk, until=newest)


@transaction.atomic
def _tell(pk: int, *, until: datetime) -> None:
    behind = Subscription.objects.filter(pk=pk, told_until__lt=until)
    if (subscription := behind.select_for_update().first()) is None:
        return
    user = subscription.user
    calls = Call.objects.filter(pk__in=[call.pk for call in inbox.waiting_for(user)])
    new = calls.alias(since=_SINCE).filter(since__gt=subscription.told_until, since__lte=until)
    # Not their own that they have passed on, nor those of a run, which has a notice of its own.
    new = new.filter(~Q(user=user) | Q(confirmed_at=None, workspace__parent=None))
    if count := new.count():
        what = "A call waits" if count == 1 else f"{count} calls wait"
        outbox.tell(user, f"{what} for {user.username}", f"{settings.TOOLCRIB_URL}/approvals/")
    behind.update(told_until=until)
