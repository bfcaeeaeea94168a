"""A PDF's text, with its filled-in fields and comments. Scans are for the model to look at."""

import io
import re
from collections.abc import Iterator

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError
from pypdf.generic import BooleanObject

from assistant.attachments.extraction import Extracted, UnreadableFile, counted, join_within

STAMP_CHARACTERS = 80  # A scan may carry this much real text: a page number, the scanner's name.
PAINTING = set(b"S s f F f* B B* b b* sh Do".split())
# What a font that doesn't say which letters it draws comes out as.
GARBAGE = re.compile(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def extract(data: bytes, max_characters: int) -> Extracted:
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
    has_text, scans, figures = False, 0, 0

    def lines() -> Iterator[str]:
        nonlocal has_text, scans, figures
        for number, page in enumerate(pages, 1):
            text = _legible(page.extract_text())
            whole = "\n".join([text, *_annotations(page)]).strip()
            has_text |= bool(whole)
            yield f"\n[Page {number}]\n{whole}"
            images = len(page.images)
            if (not text and _has_marks(page)) or (images and len(text) < STAMP_CHARACTERS):
                scans += 1
                yield "[This page is a scan or a picture, which is not shown.]"
            elif images:
                figures += images
                yield f"[Not shown: {counted(images, 'picture')}.]"

    text = join_within(lines(), max_characters)
    left_out = [counted(scans, "scanned or drawn page"), counted(figures, "picture")]
    left_out.append(counted(len(list(reader.attachment_list)), "embedded file"))
    return Extracted(
        "application/pdf",
        text if has_text else "",
        " and ".join(filter(None, left_out)),
        len(pages),
        data if scans or not has_text else b"",
    )


def _legible(text: str) -> str:
    """A page of garbage has no text, and so is treated as a drawn one."""
    return "" if len(GARBAGE.findall(text)) > len(text) / 3 else text.strip()


def _has_marks(page: PageObject) -> bool:
    """A blank page may still set up its graphics and write a space."""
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
