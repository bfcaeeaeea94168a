"""An empty table that marks a restore from a backup as unfinished.

Approvals and sign-in links work once, and may have been used since the backup, so a restore ends by
cancelling them. If it is interrupted before that, the next start finds the table and does so.
"""

from django.db import connection, transaction

from assistant.models import SignInLink
from tools.calls import outcomes
from tools.models import Call

TABLE = "unfinished_restore"
WHY = "At least not when a backup, now restored, was made. Check whether it has run since."


def put() -> None:
    """Create the table that marks a restore as unfinished."""
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} ()")


@transaction.atomic
def clear() -> None:
    """Finish a restore: withdraw waiting approvals, delete sign-in links and drop the marker table.

    Does nothing if no restore is unfinished.
    """
    if TABLE in connection.introspection.table_names():
        outcomes.withdraw(Call.objects.all(), why=WHY)
        SignInLink.objects.all().delete()
        with connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE {TABLE}")
