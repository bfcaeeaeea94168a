"""Choosing the reader for a ZIP-based file, such as DOCX or XLSX, by the members that it holds."""

import io
import re
import zipfile
from importlib import import_module

from tools.extraction import Extracted, UnreadableFile

READERS_BY_MEMBER = {
    "word/": "document",
    "xl/workbook.bin": "spreadsheet",
    "xl/": "workbook",
    "ppt/": "slides",
}
OPEN_DOCUMENT = "application/vnd.oasis.opendocument."
REFUSALS_BY_TYPE = {
    f"{OPEN_DOCUMENT}text": "It is an OpenDocument text. Save it as DOCX or PDF.",
    f"{OPEN_DOCUMENT}presentation": "It is an OpenDocument presentation. Save it as PPTX or PDF.",
    f"{OPEN_DOCUMENT}graphics": "It is an OpenDocument drawing. Save it as PDF.",
    "application/epub+zip": "It is an EPUB book. Convert it to PDF or text.",
}
STRICT = b"http://purl.oclc.org/ooxml/"


def extract(data: bytes) -> Extracted:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "_rels/.rels" in archive.namelist() and STRICT in archive.read("_rels/.rels"):
        data = _with_usual_namespaces(archive)
    module = import_module(f"tools.extraction.readers.{_reader_of(archive)}")
    found: Extracted = module.extract(data)
    return found


def _reader_of(archive: zipfile.ZipFile) -> str:
    names = archive.namelist()
    for start, reader in READERS_BY_MEMBER.items():
        if "[Content_Types].xml" in names and any(name.startswith(start) for name in names):
            return reader
    stated = archive.read("mimetype").decode().strip() if "mimetype" in names else ""
    if stated == f"{OPEN_DOCUMENT}spreadsheet":
        return "spreadsheet"
    if "Index/Document.iwa" in names:
        raise UnreadableFile("It is a Pages, Numbers or Keynote file. Export it as PDF.")
    usual = "It is a ZIP archive. Attach the files in it."
    raise UnreadableFile(REFUSALS_BY_TYPE.get(stated, usual))


def _with_usual_namespaces(archive: zipfile.ZipFile) -> bytes:
    """Rewrite an Office Strict file with the usual XML namespaces, which the libraries expect."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith((".xml", ".rels")):
                usual = rb'="http://schemas.openxmlformats.org/\1/2006/'
                content = re.sub(b'="' + re.escape(STRICT) + rb"(\w+)/", usual, content)
            rewritten.writestr(name, content)
    return copy.getvalue()
