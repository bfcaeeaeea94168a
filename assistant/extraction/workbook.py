"""An Excel workbook as CSV: every sheet, with formulas beside their values, and the comments."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from openpyxl import load_workbook
from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.xml.functions import fromstring

from assistant.extraction import Extracted, counted, join_within

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def extract(data: bytes, max_characters: int) -> Extracted:
    archive = zipfile.ZipFile(io.BytesIO(data))
    drawn = [name for name in archive.namelist() if re.match(r"xl/(media/.|charts/chart)", name)]
    text = join_within(_lines(data, archive), max_characters)
    return Extracted(MEDIA_TYPE, text, counted(len(drawn), "picture"))


def _lines(data: bytes, archive: zipfile.ZipFile) -> Iterator[str]:
    # openpyxl gives a cell's formula or its value, never both, and a second pass is slow.
    sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    has_formulas = any(re.search(rb"<(\w+:)?f[\s>]", xml) for xml in sheets)
    books = [
        load_workbook(io.BytesIO(data), read_only=True, data_only=data_only).worksheets
        for data_only in ([True, False] if has_formulas else [True])
    ]
    for copies in zip(*books, strict=True):
        name = copies[0].title + ("" if copies[0].sheet_state == "visible" else ", hidden")
        yield f"\n[Sheet {name}. Each line: its row number, then columns from A.]"
        for sheet in copies:
            sheet.reset_dimensions()  # Some programs state too small a size.
        for number, rows in enumerate(zip(*(sheet.rows for sheet in copies), strict=True), 1):
            if row := _row([_cell(*cells) for cells in zip(*rows, strict=True)]):
                yield f"{number}: {row}"
    for name in archive.namelist():
        if re.fullmatch(r"xl/(comments/)?comments?\d*\.xml", name):
            for cell, comment in CommentSheet.from_tree(fromstring(archive.read(name))).comments:
                yield f"[Comment on {cell}: {comment.text}]"


def _row(cells: list[str]) -> str:
    if not any(cells):
        return ""
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n").rstrip(",")


def _cell(cell: Any, twin: Any = None) -> str:
    shown = _value(cell.value, cell.number_format or "")
    if twin is None or twin.data_type != "f":
        return shown
    formula = getattr(twin.value, "text", twin.value)  # An array formula is an object.
    return f"{shown} [{formula}]".lstrip() if isinstance(formula, str) else shown


def _value(value: Any, number_format: str) -> str:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time.min else value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if re.search(r"[0#] ?%", number_format):
            return f"{value * 100:.15g}%"
        if re.fullmatch("0+", number_format):  # Such as a postcode with leading zeros.
            return f"{value:0{len(number_format)}.15g}"
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    return "" if value is None else str(value)
