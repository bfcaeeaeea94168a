"""A PDF's text, with its filled-in fields and comments. Scans are for the model to look at."""

import io
from collections.abc import Iterator

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError

from assistant.extraction import Extracted, Unusable, counted, join_within

STAMP_CHARACTERS = 80  # A scan may carry this much real text: a page number, the scanner's name.


def extract(data: bytes, max_characters: int) -> Extracted:
    try:
        pages = list(PdfReader(io.BytesIO(data)).pages)
    except FileNotDecryptedError:
        raise Unusable("It has a password. Save a copy without one.") from None
    if not pages:
        raise Unusable("It has no pages.")
    has_text, scans, figures = False, 0, 0

    def lines() -> Iterator[str]:
        nonlocal has_text, scans, figures
        for number, page in enumerate(pages, 1):
            text = "\n".join([page.extract_text(), *_annotations(page)]).strip()
            has_text |= bool(text)
            yield f"\n[Page {number}]\n{text}"
            images = len(page.images)
            is_drawn = not text and (contents := page.get_contents()) and contents.operations
            if is_drawn or (images and len(text) < STAMP_CHARACTERS):
                scans += 1
                yield "[This page is a scan or a picture, which is not shown.]"
            elif images:
                figures += images
                yield f"[Not shown: {counted(images, 'picture')}.]"

    text = join_within(lines(), max_characters)
    left_out = [counted(scans, "scanned or drawn page"), counted(figures, "picture")]
    return Extracted(
        "application/pdf",
        text if has_text else "",
        " and ".join(filter(None, left_out)),
        len(pages),
        data if scans or not has_text else b"",
    )


def _annotations(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or ():
        note = reference.get_object() or {}
        field = note if "/T" in note or "/Parent" not in note else note["/Parent"]
        if note.get("/Subtype") == "/Widget" and field.get("/V"):
            yield f"[Field {field.get('/T', '')}: {field['/V']}]"
        elif note.get("/Contents"):
            yield f"[Comment: {note['/Contents']}]"
