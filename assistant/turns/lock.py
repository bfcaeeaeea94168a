"""The lock that makes one user's changes to their turns and conversations serial."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.db import connection, transaction

from tools.models import User


@contextmanager
def exclusively(user: User) -> Iterator[datetime]:
    """A transaction in which nothing else starts a turn for this user. Gives Postgres's time."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT now(), pg_advisory_xact_lock(1, %s::int)", [user.pk])
            now, _ = cursor.fetchone()
        yield now
