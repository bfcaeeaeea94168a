"""Code reads spreadsheets as rows, and saves rows as workbooks."""

import io
from datetime import date, datetime, time

import openpyxl

from tests.assistant.attachments.samples import saved
from tools.extraction.readers.workbook import MEDIA_TYPE


def sales():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Sales"
    for row in (["East", 10, date(2026, 3, 1), 7], [None, 2.5], [], ["007", True, "#DIV/0!"]):
        sheet.append(row)
    sheet.merge_cells("A1:A2")
    sheet.merge_cells("D1:D2")
    book.create_sheet("Empty")
    return saved(book.save)


SALES = {
    "Sales": [
        ["East", 10, date(2026, 3, 1), 7],
        ["East", 2.5, None, None],
        [None] * 4,
        ["007", True, "#DIV/0!", None],
    ],
    "Empty": [],
}


def downloaded(alice, call):
    [file] = call["files"]
    assert file["media_type"] == MEDIA_TYPE
    data = alice.http.get(f"/api/attachments/{file['id']}/").content
    return openpyxl.load_workbook(io.BytesIO(data))


def test_an_attachment_is_its_rows_and_only_a_merged_label_is_repeated(runs):
    assert runs("file_1", files=[("sales.xlsx", sales())])["result"] == repr(SALES)


def test_a_tools_spreadsheet_is_its_rows_too(runs, backend):
    backend.body, backend.headers = sales(), {"Content-Type": MEDIA_TYPE}

    assert runs("call('find_invoices', {'client': 'Acme'})")["result"].startswith(repr(SALES))


def test_a_csv_that_is_named_like_a_workbook_stays_text(runs):
    assert runs("[file_1]", files=[("export.xls", b"a,b\n1,2")])["result"] == r"['a,b\n1,2']"


def test_numbers_and_dates_are_saved_as_such(runs, alice):
    call = runs(
        "from datetime import *\nfrom decimal import Decimal\n"
        "save('week.xlsx', {'acme/shop': ["
        "{'n': 35, 'due': Decimal('1.25'), 'day': date(2026, 3, 1)},"
        "{'n': True, 'day': datetime(2026, 3, 1, 9, 30, tzinfo=UTC), 'at': time(8)},"
        "], 'More': zip('ab', [1, None])})"
    )

    book = downloaded(alice, call)

    assert list(book["acme-shop"].values) == [
        ("n", "due", "day", "at"),
        (35, 1.25, datetime(2026, 3, 1), None),
        (True, None, datetime(2026, 3, 1, 9, 30), time(8)),
    ]
    assert list(book["More"].values) == [("a", 1), ("b", None)]
    again = runs("file_1['More']", to=call["turn"].conversation)
    assert again["result"] == "[['a', 1], ['b', None]]"


def test_text_and_long_ids_are_saved_as_text(runs, alice):
    texts = ["=1+1", "{=A1}", "@x", "007", "https://example.org", "<r>a & b</r>", " 😀\n", "#N/A"]

    call = runs(f"save('a.xlsx', [{texts} + [10**17 + 1, ['bug'], float('nan')]])")

    [cells] = downloaded(alice, call).active.rows
    assert [cell.value for cell in cells] == [*texts, str(10**17 + 1), '["bug"]', "nan"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
