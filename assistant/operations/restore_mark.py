"""A mark on a restored database, which stays until its approvals and sign-in links are void.

Each works once, and a backup doesn't know what happened after it. They can be voided only after
migrating, so the mark is made before the rows arrive, and outlasts any interruption.
"""

from django.db import connection, transaction

from assistant.models import SignInLink
from tools.calls import outcomes
from tools.models import Call

TABLE = "unfinished_restore"
WHY = "At least not when a backup, now restored, was made. Check whether it has run since."


def put() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} ()")


@transaction.atomic
def clear() -> None:
    """If the mark is there, void what may have been used since the backup, and remove the mark."""
    if TABLE in connection.introspection.table_names():
        outcomes.withdraw(Call.objects.all(), why=WHY)
        SignInLink.objects.all().delete()
        with connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE {TABLE}")
