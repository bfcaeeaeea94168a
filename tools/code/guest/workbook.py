"""Writes rows as an Excel workbook. It runs in the sandbox, so the limits on code cover it."""

import io
import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import xlsxwriter

HOW = "A workbook takes a list of dicts or of lists, or a dict of those by sheet name."
FORMATS = {  # A datetime is also a date, so it comes first.
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
LARGEST_WHOLE = 10**15  # Excel would round a longer whole number, which is usually an id.
WIDEST_PIXELS = 420


def as_workbook(content: object) -> bytes:
    """Return an XLSX file of rows, or of a dict of rows by sheet name."""
    options = {"in_memory": True, "remove_timezone": True}
    book = xlsxwriter.Workbook(file := io.BytesIO(), options)
    formats = {kind: book.add_format({"num_format": text}) for kind, text in FORMATS.items()}
    for name, rows in (content if isinstance(content, Mapping) else {"Sheet1": content}).items():
        sheet = book.add_worksheet(re.sub(r"[\[\]:*?/\\]", "-", str(name))[:31].strip("'"))
        table, has_header = _as_table(rows)
        if has_header:
            sheet.set_row(0, None, book.add_format({"bold": True}))
            sheet.freeze_panes(1, 0)
        for row, values in enumerate(table):
            for column, value in enumerate(values):
                if value is not None and _write(sheet, row, column, value, formats):
                    raise ValueError(
                        f"Row {row + 1}, column {column + 1} doesn't fit. A sheet holds "
                        "1,048,576 rows of 16,384 cells, and a cell 32,767 characters."
                    )
        sheet.autofit(WIDEST_PIXELS)
    book.close()
    return file.getvalue()


def _as_table(rows: object) -> tuple[list[Any], bool]:
    """Return the rows as lists of cells, and whether the first is a header made of dicts' keys."""
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise TypeError(HOW)
    table = list(rows)
    if table and all(isinstance(row, Mapping) for row in table):
        keys = list(dict.fromkeys(key for row in table for key in row))
        return [keys, *([row.get(key) for key in keys] for row in table)], True
    if any(isinstance(row, str | Mapping) or not isinstance(row, Iterable) for row in table):
        raise TypeError(HOW)
    return table, False


def _write(sheet: Any, row: int, column: int, value: Any, formats: dict[Any, Any]) -> Any:
    """Write one cell by its value's type, never as a formula or link. Returns 0 if it fits."""
    if isinstance(value, bool):
        return sheet.write_boolean(row, column, value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        value = int(value)
    if isinstance(value, int) and abs(value) < LARGEST_WHOLE:
        return sheet.write_number(row, column, value)
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return sheet.write_number(row, column, float(value))
    if isinstance(value, date | time | timedelta) and getattr(value, "year", 1900) >= 1900:
        kind = next(kind for kind in formats if isinstance(value, kind))
        return sheet.write_datetime(row, column, value, formats[kind])
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = str(value).encode(errors="replace").decode()
    if text.startswith("<r>"):  # XlsxWriter would take it for its own markup, unless it is split.
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text)
