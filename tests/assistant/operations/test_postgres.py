from django.db import connection

from tools import db
from tools.models import User


def times_prepared(column):
    for _ in range(10):
        User.objects.filter(**{column: "nobody"}).exists()
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE %s",
            [f'%"{column}" = $%LIMIT 1'],
        )
        return cursor.fetchone()[0]


def test_statements_are_prepared_only_until_the_connection_is_released(transactional_db):
    db.prepare_statements()
    assert times_prepared("last_name") == 1

    for _ in range(25):  # The pool hands out its connections in turn.
        connection.close()
        assert times_prepared("first_name") == 0
