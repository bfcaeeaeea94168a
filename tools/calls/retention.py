"""Erasing the text of calls, while keeping the record of what writes changed."""

from datetime import datetime

from django.conf import settings
from django.db.models import Q, QuerySet

from tools.effects.describe import Effect
from tools.models import Call, Channel

_WRITES_THAT_RAN = Q(
    read_only=False, state__in=[Call.State.DONE, Call.State.FAILED, Call.State.UNKNOWN]
)
_NO_RESULT = {"timeline": b"", "stored": []} | dict.fromkeys(
    ("result", "preview", "structured", "shown"), ""
)


def erase(calls: QuerySet[Call]) -> None:
    """Erase the calls' text, except the arguments, earlier values and reason of sent writes."""
    _erase_all(calls.exclude(_WRITES_THAT_RAN) if settings.TOOLCRIB_KEEP_WRITES else calls)
    calls.update(**_NO_RESULT)
    described = list(calls.filter(effect__isnull=False).only("effect"))
    for call in described:
        call.effect = without_passages(call.effect)
    Call.objects.bulk_update(described, ["effect"], batch_size=200)


def erase_older(cutoff: datetime) -> None:
    """Erase the text of ended calls older than the cutoff, unless their conversation exists."""
    old = Call.objects.filter(created__lt=cutoff).exclude(state__in=Call.OPEN)
    old = old.exclude(workspace__channel=Channel.CHAT, workspace__expires=None)
    kept = Q() if settings.TOOLCRIB_KEEP_WRITES else Q(arguments__isnull=True)
    _erase_all(old.exclude(decided_at__gte=cutoff).exclude(kept, result="", written=""))


def without_passages(effect: Effect | None) -> Effect | None:
    """Copy a call's effect, leaving out the text that it quotes from results and files."""
    if effect is None:
        return None
    values = [value.copy() for value in effect["values"]]
    for value in values:
        value.pop("passage", None)
        value.pop("found_in", None)
    return effect | {"values": values}


def _erase_all(calls: QuerySet[Call]) -> None:
    # What a second person decided is kept, if the site keeps a record of writes at all.
    (calls.filter(approver="") if settings.TOOLCRIB_KEEP_WRITES else calls).update(arguments=None)
    calls.update(written="", effect=None, reason="", **_NO_RESULT)
