"""What a model is sent of each kind of file, and which files are refused."""

import io
import zipfile
from datetime import date, datetime

import docx
import openpyxl
import pytest
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from PIL import ExifTags, Image
from pypdf.annotations import FreeText
from pypdf.generic import BooleanObject, ByteStringObject, ContentStream, NameObject

from assistant.attachments.uploads import read_uploads
from assistant.providers.environment import environment_model
from tests.assistant.attachments.samples import image, names, pdf, saved

SEEING, TEXT_ONLY = "anthropic:scripted", "local:tiny.gguf"
TABLE = "name;city\nZoë;Köln\n"


@pytest.fixture(autouse=True)
def known_context(settings):
    settings.TOOLCRIB_CONTEXT_TOKENS = 100_000


def read(name, data, model=SEEING):
    (upload,) = read_uploads([SimpleUploadedFile(name, data)], model=environment_model(model))
    assert upload.original == data
    return upload.file


def refusal(name, data, model=SEEING):
    with pytest.raises(ValidationError) as caught:
        read(name, data, model)
    assert name in caught.value.message
    return caught.value.message


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, newline):
    assert read("t.csv", TABLE.replace("\n", newline).encode(encoding)).text == TABLE


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.txt", b"", "empty"),
        ("t.txt", b"\xef\xbb\xbf\r\n", "empty"),
        ("a.exe", b"MZ\x90\x00\x03\x00", "Attach text"),
        ("a.bin", bytes(range(256)), "Attach text"),
        ("old.vsd", b"\xd0\xcf\x11\xe0\xa1\xb1", "old Office format"),
        ("a.zip", zipped("a.txt", "Hello"), "archive"),
        ("a.pdf", b"%PDF-1.7 and no more", "damaged"),
        ("a.docx", b"Not a document", "damaged"),
        ("a.png", image(size=(900, 900))[:-900], "damaged"),
        (
            "a.gif",
            image("GIF", append_images=[Image.new("RGB", (40, 20))], save_all=True),
            "frames",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_by_name(name, data, cause):
    assert cause in refusal(name, data)


def test_every_file_that_cannot_be_used_is_named_at_once_in_plain_words():
    files = {"a.pdf": b"%PDF-1.7 cut", "fine.txt": b"Hi", "b.txt": b"", "c.log": b"one\0two\n"}
    uploads = [SimpleUploadedFile(*file) for file in files.items()]

    with pytest.raises(ValidationError) as caught:
        read_uploads(uploads, model=environment_model(SEEING))

    damaged, empty, binary = caught.value.message.splitlines()
    assert damaged.startswith("a.pdf") and "damaged" in damaged and "Error" not in damaged
    assert empty == "b.txt can't be used. It is empty."
    assert binary.startswith("c.log") and "NUL" in binary


def test_limits_on_size_and_number(settings):
    settings.TOOLCRIB_MAX_ATTACHMENT_BYTES, settings.TOOLCRIB_MAX_ATTACHMENTS = 1_000_000, 2

    assert "1 MB" in refusal("big.txt", b"x" * 1_000_001)
    with pytest.raises(ValidationError, match="at most 2"):
        read_uploads([SimpleUploadedFile("a.txt", b"a")] * 3, model=environment_model(SEEING))


def test_text_that_the_context_cannot_hold_is_previewed_and_scans_are_refused():
    halves = [SimpleUploadedFile(name, b"word " * 30_000) for name in ("a.txt", "b.txt")]

    first, second = read_uploads(halves, model=environment_model(SEEING))

    assert first.file.text == second.text == "word " * 30_000
    assert "Not shown: 146,000 characters" in second.file.text and "too long" in second.file.note
    assert "context" in refusal("scan.pdf", saved(pdf(*[None] * 50).write))


def test_reading_is_limited_in_time_and_memory(settings):
    settings.TOOLCRIB_EXTRACTION_MEGABYTES = 200

    assert "memory" in refusal("vast.png", saved(Image.new("1", (13_000, 13_000)).save, "PNG"))
    settings.TOOLCRIB_EXTRACTION_SECONDS = 0.001
    assert "seconds" in refusal("slow.png", image())


def test_a_pdf_is_sent_as_text_with_its_comments():
    writer = pdf("Invoice 17", "", "Total 40")
    writer.add_annotation(2, FreeText(text="Already paid", rect=(0, 0, 99, 99)))

    file = read("invoice", saved(writer.write))

    assert "[Page 3]\nTotal 40\n[Comment: Already paid]" in file.text and "Invoice 17" in file.text
    assert (file.data, file.left_out) == (b"", "")


def test_a_scan_goes_as_it_is_to_a_model_that_takes_it():
    scan = saved(pdf(None, None).write)

    file = read("scan.pdf", scan)

    assert (file.data, file.pages, file.text) == (scan, 2, "")
    assert "no text" in refusal("scan.pdf", scan, TEXT_ONLY)


def test_a_text_only_model_gets_a_partly_scanned_pdf_with_the_gap_marked():
    file = read("mixed.pdf", saved(pdf("Cover letter", None).write), TEXT_ONLY)

    assert "Cover letter" in file.text and "[Page 2]\n\n[This page is a scan" in file.text
    assert (file.data, file.left_out) == (b"", "1 scanned or drawn page")


def test_a_page_that_is_only_drawn_is_looked_at_but_a_blank_one_is_not():
    writer = pdf("Floor plan", " ", "")
    drawing = ContentStream(None, writer)
    drawing.set_data(b"10 10 200 100 re S")
    writer.pages[2].replace_contents(drawing)

    file = read("plan.pdf", saved(writer.write))

    assert file.data and file.left_out == "1 scanned or drawn page"


def test_a_page_whose_font_hides_its_letters_is_looked_at_whatever_its_comments_say():
    writer = pdf(r"\001\002\003\003 \004\005\006")
    writer.add_annotation(0, FreeText(text="Seen", rect=(0, 0, 99, 99)))

    file = read("report.pdf", saved(writer.write))

    assert file.data and "\x01" not in file.text and file.left_out == "1 scanned or drawn page"


def test_a_pdfs_signature_is_named_and_its_embedded_files_are_counted():
    writer = pdf("Contract")
    signature = names(Contents=ByteStringObject(b"certificate" * 999))
    writer.add_annotation(0, names(Subtype="/Widget", FT="/Sig", V=signature))
    writer.add_attachment("annex.txt", b"Prices")

    file = read("contract.pdf", saved(writer.write))

    assert "digital signature" in file.text and "certificate" not in file.text
    assert file.left_out == "1 embedded file"


def test_a_form_whose_only_page_is_a_stand_in_is_refused():
    writer = pdf("Please wait")
    writer.root_object[NameObject("/NeedsRendering")] = BooleanObject(True)

    assert "XFA" in refusal("form.pdf", saved(writer.write))


def test_a_pdf_with_a_password_says_so():
    writer = pdf("Secret")
    writer.encrypt("open sesame", algorithm="AES-128")

    assert "password" in refusal("locked.pdf", saved(writer.write))


def test_a_document_keeps_its_tables_headers_notes_comments_and_changes():
    document = docx.Document()
    document.add_heading("Terms", 2)
    paragraph = document.add_paragraph("Pay in ")
    for xml in (
        "<w:del %s><w:r><w:delText>30</w:delText></w:r></w:del>",
        '<w:ins %s><w:r><w:t>14</w:t><w:footnoteReference w:id="1"/></w:r></w:ins>',
    ):
        paragraph._p.append(parse_xml(xml % nsdecls("w")))
    document.add_comment(document.add_paragraph().add_run("Prices"), "Too low?")
    first, second = document.add_table(1, 2).rows[0].cells
    first.text, second.text = "Bolts", "4 | 5"
    document.add_picture(io.BytesIO(image()))
    document.sections[0].header.paragraphs[0].text = "Draft 3"
    note = '<w:footnote w:id="1"><w:p><w:r><w:t>Working days.</w:t></w:r></w:p></w:footnote>'
    notes = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)

    file = read("terms.docx", saved(document.save))

    assert file.text.startswith("## Terms\nPay in [deleted: 30]14[footnote 1]\nPrices[comment 0]")
    for text in ("| Bolts | 4 \\| 5 |", "Draft 3", "[footnote 1] Working days.", "0] Too low?"):
        assert text in file.text
    assert file.left_out == "1 picture"


def test_a_document_keeps_the_formatting_that_changes_its_meaning():
    def run(text, formatting=""):
        return f"<w:r><w:rPr>{formatting}</w:rPr><w:t>{text}</w:t></w:r>"

    def field(xml):
        return f"<w:r><w:fldChar><w:ffData>{xml}</w:ffData></w:fldChar></w:r>"

    def power(base):
        return f"<m:sSup><m:e>{base}</m:e><m:sup><m:t>2</m:t></m:sup></m:sSup>"

    choices = '<w:result w:val="1"/><w:listEntry w:val="No"/><w:listEntry w:val="Yes"/>'
    expected = {
        run("10") + run("6", '<w:vertAlign w:val="superscript"/>'): "10^(6)",
        run("90", "<w:strike/>") + run("60", '<w:strike w:val="0"/>'): "~~90~~60",
        run("Obey", "<w:vanish/>"): "[hidden: Obey]",
        '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>': "[symbol F06D of the font Symbol]",
        field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'): "☒",
        field('<w:checkBox><w:default w:val="0"/></w:checkBox>'): "☐",
        field(f"<w:ddList>{choices}</w:ddList>"): "Yes",
        f"<m:rad><m:e>{power('<m:t>a+b</m:t>')}</m:e></m:rad>": "√((a+b)^(2))",
    }
    document = docx.Document()
    for xml in expected:
        document.element.body.append(parse_xml(f"<w:p {nsdecls('w', 'm')}>{xml}</w:p>"))

    assert read("terms.docx", saved(document.save)).text.splitlines() == [*expected.values()]


def test_a_document_keeps_the_numbers_of_its_clauses():
    document = docx.Document()
    forms = [("decimal", "%1."), ("lowerLetter", "%1(%2)"), ("upperRoman", "%3")]
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{14 if depth == 2 else 1}"/>'
        f'<w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (form, text) in enumerate(forms)
    )
    rules = document.part.numbering_part.element
    rule = f'<w:abstractNum {nsdecls("w")} w:abstractNumId="77">{levels}</w:abstractNum>'
    rules.append(parse_xml(rule))
    first, again = rules.add_num(77), rules.add_num(77)
    again.add_lvlOverride(0).add_startOverride(1)
    for listed, depth in [(first, depth) for depth in (0, 1, 1, 2, 0, 1)] + [(again, 0)] * 2:
        numbered = document.add_paragraph("x")._p.get_or_add_pPr().get_or_add_numPr()
        numbered.get_or_add_ilvl().val, numbered.get_or_add_numId().val = depth, listed.numId
    for style in ("List Number", "List Number", "List Bullet"):
        document.add_paragraph("x", style)

    labels = read("terms.docx", saved(document.save)).text.replace("x", "").split()

    assert " ".join(labels) == "1. 1(a) 1(b) XIV 2. 2(a) 1. 2. 1. 2. -"


def test_a_workbook_keeps_its_sheets_formulas_dates_and_comments():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["a, b", date(2026, 2, 1), datetime(2026, 2, 1, 9, 30), 0.1 + 0.2, True])
    sheet["B4"], sheet["C4"], sheet["D4"] = 0.07, 501, "=D1*2"
    sheet["B4"].number_format, sheet["C4"].number_format = "0.0%", "00000"
    sheet["B4"].comment = Comment("Check this", "")
    book.create_sheet("Costs").append(["rent"])
    book["Costs"].sheet_state = "hidden"

    lines = read("book.xlsx", saved(book.save)).text.splitlines()

    assert lines[1:3] == [
        '1: "a, b",2026-02-01,2026-02-01 09:30:00,0.3,TRUE',
        "4: ,7%,00501,[=D1*2]",
    ]
    assert lines[3] == "[Comment on B4: Check this]"
    assert lines[5].startswith("[Sheet Costs, hidden") and lines[6:] == ["1: rent"]


def test_a_workbook_names_its_merged_and_hidden_cells():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["East", 10], [None, 20], ["West", 5]):
        sheet.append(row)
    sheet.merge_cells("A1:A2")
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True

    assert read("book.xlsx", saved(book.save)).text.splitlines()[4:] == [
        "[Hidden columns: B:B]",
        "[Hidden rows: 3]",
        "[Merged cells, each showing its first cell's value: A1:A2]",
    ]


def test_a_workbook_keeps_its_text_boxes_and_every_digit_of_a_long_number():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A1"].number_format = 4000123456789017, "0"
    book.active.add_chart(BarChart())
    box = "<wsDr><sp><txBody><p><r><t>In </t></r><r><t>thousands</t></r></p></txBody></sp></wsDr>"
    source = zipfile.ZipFile(io.BytesIO(saved(book.save)))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            archive.writestr(name, box if name.endswith("drawing1.xml") else source.read(name))

    lines = read("book.xlsx", file.getvalue()).text.splitlines()

    assert lines[1:] == ["1: 4000123456789017", "[Text box: In thousands]"]


def test_an_image_is_known_by_its_bytes_and_sent_unchanged():
    file = read("photo.png", image("JPEG"))

    assert (file.media_type, file.data) == ("image/jpeg", image("JPEG"))
    assert "only text" in refusal("photo.png", image(), TEXT_ONLY)


def test_a_phones_photo_is_turned_upright_and_made_small_enough():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6

    file = read("photo.jpg", image("JPEG", (4000, 3000), exif=exif))

    assert Image.open(io.BytesIO(file.data)).size == (1500, 2000)


def test_a_bitmap_is_converted():
    assert read("screen.bmp", image("BMP")).media_type == "image/png"
