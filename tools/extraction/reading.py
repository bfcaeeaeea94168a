"""From a file's name and bytes to what a model can read of it, or to a refusal with its cause."""

import io
import re
from pathlib import PurePath

from tools.db import storable
from tools.extraction import Extracted, UnreadableFile
from tools.extraction.child import extract_in_child
from tools.text import decode

READERS_BY_START = {
    rb"%PDF-": "pdf",
    rb"PK\x03\x04": "zipped",
    rb"\{\\rtf": "rtf",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP": "image",
    rb"\0\0..ftyp(hei[cxms]|mif1|avif)": "image",
}
SUFFIXES = {
    "pdf": ".pdf",
    "zipped": ".docx .xlsx .pptx",
    "image": ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .avif .heic .heif",
    "mail": ".eml .mbox .mht .mhtml",
    "web_page": ".html .htm .xhtml",
    "notebook": ".ipynb",
}
# These old formats share a container, which also wraps a newer Office file that has a password.
OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"
OLD_OFFICE_READERS = {".xls": "spreadsheet", ".msg": "outlook"}
OLD_OFFICE_REFUSALS = {
    ".doc": "It is in Word's old format. Save it as DOCX or PDF.",
    ".ppt": "It is in PowerPoint's old format. Save it as PPTX or PDF.",
    **dict.fromkeys([".docx", ".xlsx", ".pptx"], "It has a password. Save a copy without one."),
}


def read_file(name: str, data: bytes) -> Extracted:
    """Read any file, or raise UnreadableFile. It blocks, so keep it off the event loop."""
    if reader := _reader_of(name, data):
        found = extract_in_child(reader, data)
        return found._replace(text=storable(found.text), left_out=storable(found.left_out))
    return _plain_text(name, data)


def _reader_of(name: str, data: bytes) -> str | None:
    suffix = PurePath(name).suffix.lower()
    if data.startswith(OLD_OFFICE_START):
        if suffix not in OLD_OFFICE_READERS:
            usual = "It is in an old Office format. Save it as DOCX, XLSX, PPTX or PDF."
            raise UnreadableFile(OLD_OFFICE_REFUSALS.get(suffix, usual))
        return OLD_OFFICE_READERS[suffix]
    by_start = (r for start, r in READERS_BY_START.items() if re.match(start, data, re.DOTALL))
    by_suffix = (reader for reader, suffixes in SUFFIXES.items() if suffix in suffixes.split())
    return next(by_start, None) or next(by_suffix, None)


def _plain_text(name: str, data: bytes) -> Extracted:
    text, encoding = decode(data)
    if encoding is None or "\0" in text:
        from tools.extraction.formats import refusal_of

        raise refusal_of(name, data)
    if not text.strip():
        raise UnreadableFile("It is empty.")
    is_guess = not encoding.lower().startswith(("utf", "ascii"))
    note = f"Its encoding was taken to be {encoding}." if is_guess else ""
    return Extracted("text/plain", io.StringIO(text, newline=None).read(), note=note)
