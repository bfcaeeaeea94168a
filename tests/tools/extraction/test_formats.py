"""Slides, mail, web pages and other formats reach a model as their text."""

import io
import json
import zipfile
from email.message import EmailMessage

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf.generic import ContentStream, NameObject

from tests.assistant.attachments.samples import image, pdf, saved
from tools.extraction import UnreadableFile
from tools.extraction.reading import read_file

BOX = (0, 0, 999_999, 999_999)


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_a_legacy_encoding_is_read_and_named():
    table = "Name;Town;Total\nRenée;Malmö;12,50 €\nJürgen;Köln;8,00 €\n"

    found = read_file("totals.csv", table.encode("cp1252"))

    assert found.text == table and "1252" in found.note
    assert read_file("totals.csv", table.encode()).note == ""


@pytest.mark.parametrize("cell", ["£255", "Muñoz", "½", "¥500", "5 µm", "Nº 5", "Søren", "Città"])
@pytest.mark.parametrize("name", ["costs.csv", "costs.html"])
def test_a_lone_accent_or_symbol_is_read_as_western_european(name, cell):
    table = "id,item,cost\n" + "".join(f"{n},Rope,20\n" for n in range(50)) + f"50,Ladder,{cell}\n"

    assert f"Ladder,{cell}" in read_file(name, table.encode("cp1252")).text


@pytest.mark.parametrize(
    ("encoding", "table"),
    [
        ("cp1250", "imię,miasto\nŁukasz,Łódź\nMałgorzata,Gdańsk\n"),
        ("iso8859-2", "imię,miasto\nStanisław,Elbląg\nJaśmina,Świdnica\n"),
        ("cp1250", "id,name,total\n1,Jiří Dvořák,120\n2,Anna Berg,75\n3,Tom Lee,40\n"),
        ("cp1254", "id,name,total\n1,Ayşe Yılmaz,120\n2,Anna Berg,75\n3,Tom Lee,40\n"),
        ("cp1257", "id,name,total\n1,Jānis Bērziņš,120\n2,Anna Berg,75\n3,Tom Lee,40\n"),
        ("cp1251", "имя,город\nИван,Москва\nОльга,Казань\n"),
        ("cp932", "名前,都市\n田中,東京\n鈴木,大阪\n"),
    ],
)
def test_other_legacy_encodings_are_still_recognised(encoding, table):
    assert read_file("people.csv", table.encode(encoding)).text == table


def test_the_user_can_name_the_encoding_in_the_files_name():
    data = "id,grade\n7,Ł\n".encode("cp1250")
    assert "grades.windows-1250.csv" in read_file("grades.csv", data).note

    found = read_file("grades.Windows-1250.csv", data)

    assert (found.text, found.note) == ("id,grade\n7,Ł\n", "")
    with pytest.raises(UnreadableFile, match="says that it is in utf-8"):
        read_file("grades.utf-8.csv", data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_terminals_output_is_read_without_its_codes(encoding):
    log = "\x1b]0;make\x07\x1b[1;32mPASS\x1b(B\x1b[m Köln\n\x1b[2K\x1b[?25lFAIL\x07 gate 4\n"

    found = read_file("build.log", log.encode(encoding))

    assert found.text == "PASS Köln\nFAIL gate 4\n" and "colours" in found.left_out


def math(tag, *children, **options):
    """An element of a Word equation. A child that is not markup is a run of text."""
    settings = "".join(f'<m:{name} m:val="{value}"/>' for name, value in options.items())
    inside = "".join(c if c[:1] == "<" else f"<m:r><m:t>{c}</m:t></m:r>" for c in children)
    return f"<m:{tag}>{settings and f'<m:{tag}Pr>{settings}</m:{tag}Pr>'}{inside}</m:{tag}>"


def test_an_equation_keeps_the_grouping_that_its_layout_shows():
    def power(base, exponent):
        return math("sSup", math("e", base), math("sup", exponent))

    over = [math("num", "p"), math("den", "q")]
    fraction, two = math("f", *over), [math("e", "a"), math("e", "b")]
    expected = {
        (power(fraction, "3"),): "((p)/(q))^(3)",
        (power(math("d", math("e", fraction)), "3"),): "((p)/(q))^(3)",
        (power(power("x", "a"), "b"),): "(x^(a))^(b)",
        (power("a+b", "2"),): "(a+b)^(2)",
        (power("(a)+(b)", "2"),): "((a)+(b))^(2)",
        ("y=", fraction, "+1"): "y=(p)/(q)+1",
        (fraction, "x"): "((p)/(q))x",
        (math("f", *over, type="noBar"),): "binomial(p, q)",
        (math("nary", math("sub", "i"), math("sup"), math("e", "a+b"), chr="∑"), "+c"): (
            "∑_(i) (a+b)+c"
        ),
        (math("func", math("fName", power("sin", "2")), math("e", "x+1")),): "sin^(2)(x+1)",
        (math("rad", math("deg", "3"), math("e", "x")),): "root(3, x)",
        (math("d", *two, begChr="{", endChr=""),): "{a|b",
        (math("bar", math("e", "A+B"), pos="top"),): "overline(A+B)",
        (math("acc", math("e", "x"), chr="\u0307"),): "x\u0307",
        (math("m", math("mr", *two), math("mr", *two)),): "[a, b][a, b]",
    }
    document = docx.Document()
    for parts in expected:
        xml = math("oMath", *parts).replace("<m:oMath>", f"<m:oMath {nsdecls('m')}>")
        document.add_paragraph()._p.append(parse_xml(xml))

    lines = read_file("proof.docx", saved(document.save)).text.splitlines()

    assert lines == [f"[equation: {text}]" for text in expected.values()]


def test_a_deck_keeps_its_tables_charts_and_notes():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_group_shape().shapes.add_textbox(*BOX).text = "In a group"
    slide.shapes.add_table(1, 2, *BOX).table.cell(0, 1).text = "975"
    figures = CategoryChartData()
    figures.categories = ["May", "June"]
    figures.add_series("Crates", [4, 7.5])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, *BOX, figures)
    slide.shapes.add_picture(io.BytesIO(image()), 0, 0)
    slide.notes_slide.notes_text_frame.text = "Smile"

    found = read_file("plan.pptx", saved(deck.save))

    assert found.text.startswith("[Slide 1]\nPlan\nIn a group\n|  | 975 |\n")
    assert "| Crates | 4 | 7.5 |" in found.text and "notes: Smile" in found.text
    assert found.left_out == "1 picture"


def test_a_slide_keeps_its_powers_indices_and_struck_text():
    deck = pptx.Presentation()
    line = deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text_frame.paragraphs[0]
    for text, setting, value in [
        ("10", "baseline", "0"),
        ("6", "baseline", "30000"),
        (" t of CO", "strike", "noStrike"),
        ("2", "baseline", "-25000"),
        (" a day", "strike", "sngStrike"),
    ]:
        run = line.add_run()
        run.text = text
        run.font._rPr.set(setting, value)

    assert "10^(6) t of CO_(2)~~ a day~~" in read_file("plan.pptx", saved(deck.save)).text


def test_mail_is_decoded_with_what_it_forwards_and_its_files_are_named():
    forwarded, mail = EmailMessage(), EmailMessage()
    forwarded["Subject"], mail["Subject"] = "Earlier", "Malmö"
    forwarded.set_content("Gate 3", cte="base64")
    mail.set_content("View this in a browser")
    mail.add_alternative("<p>Gate <b>4</b>, Köln</p>", "html", charset="latin-1", cte="base64")
    mail.add_attachment(forwarded)
    mail.add_attachment(image(), "image", "png", filename="map.png")

    found = read_file("delivery.eml", bytes(mail))

    for text in ("Subject: Malmö", "Gate **4**, Köln", "Subject: Earlier", "Gate 3", "map.png"):
        assert text in found.text
    assert found.left_out == "1 attached file"


@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        ("a.mbox", "From a\nSubject: One\n\nx\n\nFrom b\nSubject: Two\n\ny\n", "Subject: Two\n\ny"),
        ("a.html", "<style>p{}</style><p>10<sup>6</sup><img src='data:AAAA'>", "10<sup>6</sup>"),
        ("a.rtf", r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}K\'f6ln\par}", "Köln"),
        ("a.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": ["1+", "1"]}]}), "1+1"),
    ],
)
def test_markup_is_not_sent_as_its_source(name, source, text):
    assert read_file(name, source.encode()).text.endswith(text)


def test_an_opendocument_spreadsheet_gives_its_values():
    cells = '<table:table-cell/><table:table-cell office:value-type="float" office:value="975"/>'
    table = (
        f'<table:table table:name="Rent"><table:table-row>{cells}</table:table-row></table:table>'
    )
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{table}</office:document-content>",
    }

    assert read_file("a.ods", zipped(parts)).text.endswith("\n1: ,975")


def test_a_strict_document_is_read():
    document = docx.Document()
    document.add_paragraph("Gate 4")
    usual = zipfile.ZipFile(io.BytesIO(saved(document.save)))
    parts = {name: usual.read(name) for name in usual.namelist()}
    for area in (b"officeDocument", b"wordprocessingml"):
        names = b"schemas.openxmlformats.org/%s/2006" % area, b"purl.oclc.org/ooxml/" + area
        parts = {name: content.replace(*names) for name, content in parts.items()}

    assert read_file("a.docx", zipped(parts)).text == "Gate 4"


def test_a_table_in_a_pdf_shows_which_cells_are_empty():
    writer = pdf("")
    cells = [
        (50, 700, "Item"),
        (250, 700, "Debit"),
        (450, 700, "Credit"),
        (50, 680, "Rent"),
        (450, 680, "975"),
    ]
    contents = ContentStream(None, writer)
    contents.set_data(
        " ".join(f"BT /F 12 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in cells).encode()
    )
    writer.pages[0].replace_contents(contents)

    _, heading, row = read_file("ledger.pdf", saved(writer.write)).text.splitlines()

    assert abs(row.index("975") - heading.index("Credit")) <= 2


def test_a_pdf_with_equations_or_unreadable_letters_says_so():
    writer = pdf("x = y2", r"The total is \001\002 for all of the year")
    writer.pages[0]["/Resources"]["/Font"]["/F"][NameObject("/BaseFont")] = NameObject("/CMMI10")

    note = read_file("paper.pdf", saved(writer.write)).note

    assert "Equations on 1 page" in note and "characters on 1 page" in note


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.odt", zipped({"mimetype": "application/vnd.oasis.opendocument.text"}), "OpenDocument"),
        ("a.doc", b"\xd0\xcf\x11\xe0\xa1\xb1", "Word's old format"),
        ("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1", "password"),
        ("a.wav", b"RIFF\x24\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0" + bytes(range(99)), "Audio"),
    ],
    ids=["odt", "doc", "docx", "wav"],
)
def test_a_format_that_is_not_read_is_refused_by_its_name(name, data, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_file(name, data)
