"""Telling a slow call from one whose worker died, where the call has no turn with a lease."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Coalesce, Now

from tools import db
from tools.models import Call


@contextmanager
def renewing(call: Call) -> Iterator[None]:
    """Note every few seconds that the call is still running. A quick call writes nothing."""
    renewals = None if call.run_by else asyncio.create_task(_renew(call))
    try:
        yield
    finally:
        if renewals:
            renewals.cancel()


def lapsed(calls: QuerySet[Call]) -> QuerySet[Call]:
    """Those without a turn whose worker is silent. It may first wait for Postgres to return."""
    silence = timedelta(seconds=settings.TOOLCRIB_LEASE_SECONDS + db.PATIENCE_SECONDS)
    heard = calls.alias(heard=Coalesce("alive_at", "decided_at", "created"))
    return heard.filter(run_by=None, heard__lt=Now() - silence)


async def _renew(call: Call) -> None:
    while True:
        await asyncio.sleep(settings.TOOLCRIB_LEASE_SECONDS / 4)
        with suppress(*db.UNREACHABLE):
            await db.run(Call.objects.filter(pk=call.pk).update, alive_at=Now())
