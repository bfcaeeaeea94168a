"""Queueing notices in the transaction that causes them, and sending them with retries."""

import logging
import time
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from assistant.models import Destination, Notice
from assistant.notices import services
from tools.models import User

logger = logging.getLogger(__name__)

QUOTE_CHARACTERS = 3000
SENDING_SECONDS = 4  # Then other tasks get a turn.
SHORTEST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=1)
GIVE_UP_AFTER = timedelta(days=1)


def destinations_of(user: User) -> QuerySet[Destination]:
    """The destinations that the user may send notices to."""
    theirs = Q(everyone=True) | Q(groups__user=user) | Q(users=user)
    found = Destination.objects.filter(pk__in=Destination.objects.filter(theirs).values("pk"))
    return found if user.is_active else found.none()


def tell(
    user: User,
    title: str,
    link: str,
    *,
    to: int | None = None,
    quote: str = "",
    conversation: UUID | None = None,
) -> None:
    """Queue a notice to the user, at the destination `to` or else at their usual one, if any.

    A notice that quotes a conversation is dropped if the conversation is deleted first.
    """
    chosen = Q(pk=to) if to else Q(subscription__user=user)
    if destination := destinations_of(user).filter(chosen).first():
        Notice.objects.create(
            user=user,
            destination=destination,
            title=title,
            link=link,
            quote=Truncator(quote[: 2 * QUOTE_CHARACTERS]).chars(QUOTE_CHARACTERS),
            conversation_id=conversation,
        )


def send_due() -> None:
    """Send the notices that are due. A failure delays all notices to that destination."""
    Notice.objects.filter(created__lt=timezone.now() - GIVE_UP_AFTER).delete()
    deadline = time.monotonic() + SENDING_SECONDS
    while time.monotonic() < deadline and (notice := _take_due()):
        if destinations_of(notice.user).filter(pk=notice.destination_id).exists():
            _send(notice)
        else:
            notice.delete()


@transaction.atomic
def _take_due() -> Notice | None:
    """Claim the next notice that is due, and schedule a retry in case sending it fails."""
    now = timezone.now()
    due = Notice.objects.filter(due__lte=now).select_related("user", "destination").order_by("pk")
    if notice := due.select_for_update(skip_locked=True, of=["self"]).first():
        notice.due = now + min(max(now - notice.created, SHORTEST_WAIT), LONGEST_WAIT)
        notice.save(update_fields=["due"])
    return notice


def _send(notice: Notice) -> None:
    address = notice.destination.address
    destination = Destination.objects.filter(pk=notice.destination_id)
    if services.post(address, title=notice.title, link=notice.link, quote=notice.quote):
        notice.delete()
        destination.update(failing_since=None)
        return
    logger.warning("Destination %s refused a notice. It will be tried again", notice.destination_id)
    destination.filter(failing_since=None).update(failing_since=timezone.now())
    Notice.objects.filter(destination=notice.destination, due__lt=notice.due).update(due=notice.due)
