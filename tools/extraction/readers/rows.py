"""Reading a spreadsheet's cells as Python values, as a list of rows for each sheet."""

import io
import pickle
from contextlib import suppress
from datetime import date
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, MergedCellsNotSupported

from tools.extraction import Extracted


def extract(data: bytes) -> Extracted:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = {name: _rows(book.get_sheet_by_name(name)) for name in book.sheet_names}
    return Extracted("application/octet-stream", data=pickle.dumps(sheets))


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """Return a sheet's cell values as equally long rows, repeating labels across merged cells.

    A merged number stays in its first cell, or a total would count it several times.
    """
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [[_value(cell) for cell in row] for row in cells]
    with suppress(MergedCellsNotSupported):  # OpenDocument's.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            label = rows[top][left] if top < len(rows) and left < len(rows[top]) else None
            for row in rows[top : bottom + 1] if isinstance(label, str | date) else ():
                row[left : right + 1] = [label] * len(row[left : right + 1])
    return rows


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)  # A spreadsheet stores every number as a float.
    return cell.value if isinstance(cell, CellError) else cell
