"""Telling approvers that calls wait for them, by a webhook signed as Standard Webhooks says.

Postgres holds what is still to be sent, in `Call.notify_at`, so no outage loses a message.
"""

import base64
import hashlib
import hmac
import json
import logging
import time
from datetime import timedelta

import httpx2
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from tools.calls.approvals import link_to
from tools.models import Call

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
SHORTEST_WAIT, LONGEST_WAIT = timedelta(seconds=30), timedelta(hours=1)


def send_due() -> None:
    """Post the approval notifications that are due, stopping at the first failure."""
    while settings.TOOLCRIB_APPROVAL_WEBHOOK_URL and (calls := _take_due()):
        if problem := _post(_message(calls)):
            logger.warning("The approval webhook failed (%s), and will be tried again", problem)
            return
        Call.objects.filter(pk__in=[call.pk for call in calls]).update(notify_at=None)


@transaction.atomic
def _take_due() -> list[Call]:
    """Claim the calls for the next notification, and schedule a retry in case sending fails."""
    now = timezone.now()
    due = Call.objects.filter(state=Call.State.WAITING, notify_at__lte=now)
    due = due.select_for_update(skip_locked=True, of=["self"]).select_related("user")
    due = due.defer("effect", "written", "arguments", "timeline")
    if (first := due.order_by("notify_at").first()) is None:
        return []
    alike = due.filter(user=first.user, reply=first.reply, approvers=first.approvers)
    calls = list(alike.order_by("created", "position")[: settings.TOOLCRIB_MAX_REPLY_CALLS])
    waited = now - (first.confirmed_at or now)  # So each wait is twice the one before.
    again = now + min(max(waited, SHORTEST_WAIT), LONGEST_WAIT)
    Call.objects.filter(pk__in=[call.pk for call in calls]).update(notify_at=again)
    return calls


def _message(calls: list[Call]) -> bytes:
    """Build the webhook's JSON body: the requester, approvers and tools, but no arguments."""
    first = calls[0]
    listed = [
        {"id": str(call.pk), "tool": call.name, "source": call.source_name, "url": link_to(call)}
        for call in calls
    ]
    data = {"requester": first.user.username, "approvers": first.approvers, "calls": listed}
    asked_at = (first.confirmed_at or first.created).isoformat()
    return json.dumps({"type": "approval.requested", "timestamp": asked_at, "data": data}).encode()


def _post(body: bytes) -> str:
    """Post the body to the approval webhook. Return a short error, or "" on success."""
    url = settings.TOOLCRIB_APPROVAL_WEBHOOK_URL
    try:
        with httpx2.stream(
            "POST",
            url,
            content=body,
            headers=_headers(body),
            timeout=TIMEOUT_SECONDS,
            follow_redirects=False,
        ) as response:
            return "" if response.is_success else f"status {response.status_code}"
    except httpx2.HTTPError as error:
        return type(error).__name__


def _headers(body: bytes) -> dict[str, str]:
    id = f"msg_{hashlib.sha256(body).hexdigest()[:32]}"  # The same at each attempt.
    now = str(int(time.time()))
    signed = f"{id}.{now}.".encode() + body
    signature = hmac.digest(settings.APPROVAL_WEBHOOK_KEY, signed, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
