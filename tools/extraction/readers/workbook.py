"""Converting an Excel workbook to CSV, with formulas, comments and merged or hidden cells."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from lxml import etree
from openpyxl.comments.comment_sheet import CommentSheet
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.xml.functions import fromstring

from tools.extraction import Extracted, counted, join_within_limit

MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MOST_LISTED = 200  # Merged ranges, or hidden rows or columns, of one sheet.


def extract(data: bytes) -> Extracted:
    archive = zipfile.ZipFile(io.BytesIO(data))
    drawn = [name for name in archive.namelist() if re.match(r"xl/(media/.|charts/chart)", name)]
    text = join_within_limit(_lines(data, archive))
    return Extracted(MEDIA_TYPE, text, counted(len(drawn), "picture"))


def _lines(data: bytes, archive: zipfile.ZipFile) -> Iterator[str]:
    # openpyxl gives a cell's formula or its value, never both, and a second pass is slow.
    sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    has_formulas = any(re.search(rb"<(\w+:)?f[\s>]", xml) for xml in sheets)
    readers = [
        ExcelReader(io.BytesIO(data), read_only=True, data_only=data_only)
        for data_only in ([True, False] if has_formulas else [True])
    ]
    for reader in readers:
        reader.read()
    paths = {sheet.name: relation.target for sheet, relation in readers[0].parser.find_sheets()}
    for copies in zip(*(reader.wb.worksheets for reader in readers), strict=True):
        yield sheet_heading(copies[0].title, is_hidden=copies[0].sheet_state != "visible")
        for sheet in copies:
            sheet.reset_dimensions()  # Some programs state too small a size.
        for number, rows in enumerate(zip(*(sheet.rows for sheet in copies), strict=True), 1):
            if row := csv_row([_cell(*cells) for cells in zip(*rows, strict=True)]):
                yield f"{number}: {row}"
        yield from _layout(archive.read(paths[copies[0].title]))
        yield from _notes(paths[copies[0].title], archive)


def sheet_heading(name: str, *, is_hidden: bool) -> str:
    return (
        f"\n[Sheet {name}{', hidden' * is_hidden}. Each line: its row number, then columns from A.]"
    )


def _layout(sheet: bytes) -> Iterator[str]:
    """Yield lines that name a sheet's merged ranges and its hidden rows and columns."""
    if not re.search(rb"mergeCell|hidden=.[1t]", sheet):  # Saves parsing most sheets again.
        return
    found = defaultdict[str, list[str]](list)
    tags = ("{*}col", "{*}row", "{*}mergeCell")
    for _, element in etree.iterparse(io.BytesIO(sheet), tag=tags, resolve_entities=False):
        kind, is_hidden = etree.QName(element).localname, element.get("hidden") in ("1", "true")
        if kind == "mergeCell":
            found["Merged cells, each showing its first cell's value"].append(element.get("ref"))
        elif kind == "row" and is_hidden:
            found["Hidden rows"].append(element.get("r", "?"))
        elif is_hidden:
            ends = (get_column_letter(int(element.get(end))) for end in ("min", "max"))
            found["Hidden columns"].append(":".join(ends))
        element.clear()
    for title, places in found.items():
        rest = f" and {len(places) - MOST_LISTED:,} more" if len(places) > MOST_LISTED else ""
        yield f"[{title}: {', '.join(places[:MOST_LISTED])}{rest}]"


def _notes(sheet_path: str, archive: zipfile.ZipFile) -> Iterator[str]:
    """Yield a sheet's comments and text boxes, which openpyxl skips in read-only mode."""
    relations = get_rels_path(sheet_path)
    for relation in get_dependents(archive, relations) if relations in archive.namelist() else ():
        if relation.Type.endswith("/comments"):
            comments = CommentSheet.from_tree(fromstring(archive.read(relation.target))).comments
            yield from (f"[Comment on {cell}: {comment.text}]" for cell, comment in comments)
        elif relation.Type.endswith("/drawing"):
            for box in fromstring(archive.read(relation.target)).iterfind(".//{*}txBody"):
                lines = ("".join(line.itertext()) for line in box.iterfind("{*}p"))
                if text := "\n".join(lines).strip():
                    yield f"[Text box: {text}]"


def csv_row(cells: list[str]) -> str:
    if not any(cells):
        return ""
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n").rstrip(",")


def _cell(cell: Any, twin: Any = None) -> str:
    shown = shown_value(cell.value, cell.number_format or "")
    if twin is None or twin.data_type != "f":
        return shown
    formula = getattr(twin.value, "text", twin.value)  # An array formula is an object.
    return f"{shown} [{formula}]".lstrip() if isinstance(formula, str) else shown


def shown_value(value: Any, number_format: str = "") -> str:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time.min else value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if re.search(r"[0#] ?%", number_format):
            return f"{value * 100:.15g}%"
        digits = str(value) if isinstance(value, int) else f"{value:.15g}"
        is_padded = re.fullmatch("0+", number_format)  # Such as a postcode with leading zeros.
        return digits.zfill(len(number_format)) if is_padded else digits
    return "" if value is None else str(value)
