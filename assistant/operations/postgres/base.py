"""Django's Postgres back end, with a pool that fails fast while the server is down."""

import select
import time
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

LONGEST_WAIT_SECONDS = 30


def _is_open(connection: psycopg.Connection[Any]) -> bool:
    """Whether an idle Postgres connection is still open, judged by having nothing to read."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return not poll.poll(0)


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Take a live connection from the pool. Wait if all are busy; fail if Postgres is down."""
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            try:
                connection = super().get_new_connection(conn_params)
                if _is_open(connection):
                    connection.prepare_threshold = None  # See `tools.db.prepare_statements`.
                    return connection
                connection.close()
                self.pool.putconn(connection)
            except PoolTimeout:
                psycopg.connect(**conn_params).close()  # Raises, with the reason, if it is down.
                self.pool.check()  # Replaces the connections that a restart broke.
        raise PoolTimeout(f"every connection stayed busy for {LONGEST_WAIT_SECONDS} seconds")
