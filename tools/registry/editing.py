"""Admins' changes to many tools at once. Each leaves a line in every changed tool's history."""

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import QuerySet

from tools.models import Tool, User
from tools.signals import announce_change

BATCH = 500


@transaction.atomic
def set_flags(tools: QuerySet[Tool], *, by: User, **flags: bool) -> int:
    """Returns how many tools changed."""
    changed = _frozen(tools.exclude(**flags))
    changed.update(**flags)
    announce_change()
    return _record(changed, by=by, reason="")


@transaction.atomic
def grant(tools: QuerySet[Tool], *, holder: Group | User, by: User) -> int:
    changed = _frozen(tools.exclude(pk__in=holder.tools.all()))
    holder.tools.add(*changed.values_list("pk", flat=True))
    return _record(changed, by=by, reason=f"Granted to {_named(holder)}")


@transaction.atomic
def revoke(tools: QuerySet[Tool], *, holder: Group | User, by: User) -> int:
    changed = _frozen(tools.filter(pk__in=holder.tools.all()))
    holder.tools.remove(*changed.values_list("pk", flat=True))
    return _record(changed, by=by, reason=f"Revoked from {_named(holder)}")


def _frozen(tools: QuerySet[Tool]) -> QuerySet[Tool]:
    """The same rows, even after a write has made them stop matching."""
    return Tool.objects.filter(pk__in=list(tools.values_list("pk", flat=True)))


def _named(holder: Group | User) -> str:
    return f"{holder._meta.verbose_name} {str(holder)[:80]}"


def _record(tools: QuerySet[Tool], *, by: User, reason: str) -> int:
    rows = tools.defer("as_listed").iterator(BATCH)
    options = {"default_user": by, "default_change_reason": reason}
    return len(Tool.history.bulk_history_create(rows, BATCH, update=True, **options))
