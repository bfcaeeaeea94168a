"""Inserts and updates for the rows that every turn writes.

The ORM spends longer composing such a statement than Postgres does running it. These compose each
shape once, and insert several rows in one round trip. No `save` method or signal is involved.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model


def insert(*rows: Model) -> None:
    """All or none. A row whose id is there already is left alone, so this may be repeated."""
    values = [value for row in rows for value in _values(row, _given_fields(type(row)))]
    if rows:
        _execute(_insert_sql(tuple(type(row) for row in rows)), values)
    for row in rows:
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: Model, fields: Sequence[str], **expected: object) -> bool:
    """Store these fields, if the stored row has the `expected` values. Whether it had."""
    sql, changed = _update_sql(type(row), tuple(fields), tuple(expected))
    return _execute(sql, [*_values(row, changed), row.pk, *expected.values()]) == 1


def _execute(sql: str, values: Sequence[Any]) -> int:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, values)
        return int(cursor.rowcount)


def _values(row: Model, fields: Sequence[Field[Any, Any]]) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(getattr(row, field.attname), connection) for field in fields]


@lru_cache
def _given_fields(model: type[Model]) -> list[Field[Any, Any]]:
    return [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]


@lru_cache
def _insert_sql(models: tuple[type[Model], ...]) -> str:
    statements = []
    for model in models:
        columns = [f'"{field.column}"' for field in _given_fields(model)]
        statements.append(
            f"INSERT INTO {model._meta.db_table} ({', '.join(columns)})"
            f" VALUES ({', '.join(['%s'] * len(columns))}) ON CONFLICT DO NOTHING"
        )
    *first, last = statements
    steps = ", ".join(f"row{number} AS ({sql})" for number, sql in enumerate(first))
    return f"WITH {steps} {last}" if first else last


@lru_cache
def _update_sql(
    model: type[Model], names: tuple[str, ...], expected: tuple[str, ...]
) -> tuple[str, list[Field[Any, Any]]]:
    fields = {field.name: field for field in model._meta.concrete_fields}
    changes = ", ".join(f'"{fields[name].column}" = %s' for name in names)
    conditions = " AND ".join(
        f'"{fields[name].column}" = %s' for name in (model._meta.pk.name, *expected)
    )
    sql = f"UPDATE {model._meta.db_table} SET {changes} WHERE {conditions}"
    return sql, [fields[name] for name in names]
