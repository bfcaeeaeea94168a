"""Converting the values of an XLS, XLSB or OpenDocument spreadsheet to CSV."""

import io
from collections.abc import Iterator
from typing import cast

from python_calamine import CalamineWorkbook, CellError, PasswordError, SheetVisibleEnum

from tools.extraction import Extracted, UnreadableFile, join_within_limit
from tools.extraction.readers.workbook import csv_row, sheet_heading, shown_value


def extract(data: bytes) -> Extracted:
    try:
        text = join_within_limit(_lines(CalamineWorkbook.from_filelike(io.BytesIO(data))))
    except PasswordError:
        raise UnreadableFile("It has a password. Save a copy without one.") from None
    left_out = "any formulas, formats, merged or hidden cells, comments and pictures"
    return Extracted("application/octet-stream", text, left_out)


def _lines(book: CalamineWorkbook) -> Iterator[str]:
    for about in book.sheets_metadata:
        yield sheet_heading(about.name, is_hidden=about.visible != SheetVisibleEnum.Visible)
        sheet = book.get_sheet_by_name(about.name)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for number, row in enumerate(cast(list[list[object]], rows), 1):
            values = (cell.value if isinstance(cell, CellError) else cell for cell in row)
            if line := csv_row([shown_value(value) for value in values]):
                yield f"{number}: {line}"
