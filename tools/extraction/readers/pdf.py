"""Extracting a PDF's text, form fields and comments. A scanned PDF is passed on as bytes."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError
from pypdf.generic import BooleanObject

from tools.extraction import Extracted, UnreadableFile, counted, join_within_limit, listed

STAMP_CHARACTERS = 80  # A scan may carry this much real text: a page number, the scanner's name.
PAINTING = set(b"S s f F f* B B* b b* sh Do".split())
# What a font that doesn't say which letters it draws comes out as: odd codes, or glyphs' names.
GARBAGE = re.compile(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]|(?:/[A-Za-z]{1,5}\d+ ?){4,}")
MATH_FONT = re.compile(r"CMMI|CMEX|MSBM|Math|MTMI|MTEX|MT-?Extra|txmi|txex", re.IGNORECASE)
MATH_LETTER = re.compile("[\U0001d400-\U0001d7ff]")
THREE_COLUMNS = re.compile(r"\S {4,}\S.* {4,}\S")
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
DOUBTS = {
    "equations": "Equations on {} were read as plain text, which loses fractions and powers.",
    "letters": "Some characters on {} could not be read.",
    "columns": "Any table on {} was read without its empty cells.",
}


def extract(data: bytes) -> Extracted:
    reader, pages = _open(data)
    counts: Counter[str] = Counter()
    lines = (line for number, page in enumerate(pages, 1) for line in _page(number, page, counts))
    text = join_within_limit(lines)
    left_out = listed(
        counted(counts["scans"], "scanned or drawn page"),
        counted(counts["pictures"], "picture"),
        counted(len(list(reader.attachment_list)), "embedded file"),
    )
    doubts = (
        say.format(counted(counts[key], "page")) for key, say in DOUBTS.items() if counts[key]
    )
    return Extracted(
        "application/pdf",
        text if counts["with text"] else "",
        left_out,
        " ".join(doubts),
        len(pages),
        data if counts["scans"] or not counts["with text"] else b"",
    )


def _open(data: bytes) -> tuple[PdfReader, list[PageObject]]:
    try:
        reader = PdfReader(io.BytesIO(data))
        pages = list(reader.pages)
    except FileNotDecryptedError:
        raise UnreadableFile("It has a password. Save a copy without one.") from None
    if not pages:
        raise UnreadableFile("It has no pages.")
    if reader.root_object.get("/NeedsRendering") == BooleanObject(True):  # Its page is a stand-in.
        raise UnreadableFile(
            "It is an XFA form, which only Adobe Reader shows. Print it to a new PDF."
        )
    return reader, pages


def _page(number: int, page: PageObject, counts: Counter[str]) -> Iterator[str]:
    text = _text(page, counts)
    whole = "\n".join([text, *_annotations(page)]).strip("\n")
    counts["with text"] += bool(whole)
    yield f"\n[Page {number}]\n{whole}"
    images = len(page.images)
    is_stamp = len(" ".join(text.split())) < STAMP_CHARACTERS
    if (not text and _has_marks(page)) or (images and is_stamp):
        counts["scans"] += 1
        yield "[This page is a scan or a picture, which is not shown.]"
    elif images:
        counts["pictures"] += images
        yield f"[Not shown: {counted(images, 'picture')}.]"


def _text(page: PageObject, counts: Counter[str]) -> str:
    """Extract a PDF page's text, or "" if it is garbled. Likely flaws are added to `counts`."""
    unmapped, has_equations = 0, False

    def look_at_font(text: str, _matrix: Any, _text_matrix: Any, font: Any, _size: Any) -> None:
        nonlocal unmapped, has_equations
        if font and text.strip():
            has_equations |= bool(MATH_FONT.search(str(font.get("/BaseFont"))))
            if font.get("/Encoding") == "/Identity-H" and "/ToUnicode" not in font:
                unmapped += len(text)  # These are glyphs' numbers, though they look like letters.

    text = page.extract_text(visitor_text=look_at_font).strip()
    garbage = max(unmapped, sum(map(len, GARBAGE.findall(text))))
    if not text or garbage > len(text) / 3:
        return ""
    has_equations |= bool(MATH_LETTER.search(text))
    counts.update(equations=has_equations, letters=garbage > 0)
    return _in_columns(page, text, counts)


def _in_columns(page: PageObject, text: str, counts: Counter[str]) -> str:
    """Return the page's text with its layout kept if it has a table, and otherwise `text`.

    Only the layout shows which cells are empty.
    """
    laid_out = page.extract_text(
        extraction_mode="layout",
        layout_mode_space_vertically=False,
        layout_mode_strip_rotated=False,
    )
    if not THREE_COLUMNS.search(laid_out):
        return text
    # Laying out can drop text, and writes Arabic and Hebrew backwards.
    is_shorter = len("".join(laid_out.split())) < len("".join(text.split()))
    if is_shorter or RIGHT_TO_LEFT.search(text):
        counts["columns"] += 1
        return text
    return laid_out.rstrip()


def _has_marks(page: PageObject) -> bool:
    """Return whether a PDF page draws or writes anything, as opposed to being blank."""
    contents = page.get_contents()
    if contents is None:
        return False
    is_painted = any(operator in PAINTING for _, operator in contents.operations)
    return is_painted or bool(page.extract_text().strip())


def _annotations(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or ():
        note = reference.get_object() or {}
        field = note if "/T" in note or "/Parent" not in note else note["/Parent"]
        if note.get("/Subtype") == "/Widget" and field.get("/V"):
            value = "(a digital signature)" if field.get("/FT") == "/Sig" else field["/V"]
            yield f"[Field {field.get('/T', '')}: {value}]"
        elif note.get("/Contents"):
            yield f"[Comment: {note['/Contents']}]"
